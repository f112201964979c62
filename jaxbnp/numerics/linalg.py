"""Linear algebra on many small vectors [d, ...] and matrices [d, d, ...] at once.

Batch axes come last, so that vector lanes run across them. Small dimensions are written out as
elementwise operations, which XLA fuses; large ones go to its library routines, which keeps
compilation short.
"""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

MAX_UNROLLED = 4


def add_all(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def total(array: Array) -> Array:
    """The sum over the first axis."""
    return add_all(array) if len(array) <= 4 * MAX_UNROLLED else array.sum(0)


def largest(terms: Iterable[Array]) -> Array:
    # `maximum` propagates NaN, at several times the cost on a CPU.
    return functools.reduce(lambda left, right: jnp.where(left > right, left, right), terms)


def einsum(subscripts: str, *operands: Array) -> Array:
    # A GPU would otherwise multiply in TF32, which keeps three digits.
    return jnp.einsum(subscripts, *operands, precision=lax.Precision.HIGHEST)


def with_batch_axes(array: Array | np.ndarray, count: int) -> Array:
    return jnp.expand_dims(array, range(array.ndim, array.ndim + count))


def identity_like(matrices: Array) -> Array:
    return with_batch_axes(np.eye(len(matrices), dtype=matrices.dtype), matrices.ndim - 2)


def diagonal(matrices: Array) -> Array:
    size = len(matrices)
    return matrices.reshape(size * size, *matrices.shape[2:])[:: size + 1]


def _sum_over_columns(term: Callable[[Any], Array], size: int) -> Array:
    if size <= MAX_UNROLLED:
        return add_all(map(term, range(size)))
    # On a CPU a product and a sum, or `einsum` on small matrices, takes four to eight times longer.
    return lax.fori_loop(1, size, lambda index, result: result + term(index), term(0))


def apply(matrices: Array, vectors: Array) -> Array:
    return _sum_over_columns(lambda index: matrices[:, index] * vectors[index], len(vectors))


def multiply(left: Array, right: Array) -> Array:
    if len(left) > 3 * MAX_UNROLLED:
        return einsum("ij...,jk...->ik...", left, right)
    return _sum_over_columns(lambda index: left[:, index][:, None] * right[index], len(left))


def inverse_cholesky(matrices: Array) -> Array:
    """The lower triangular W with W A W' = I; not finite where A is not positive definite."""
    size = len(matrices)
    result = jnp.broadcast_to(identity_like(matrices), matrices.shape)
    if size > MAX_UNROLLED:
        matrices, result = (jnp.moveaxis(array, (0, 1), (-2, -1)) for array in (matrices, result))
        root = lax.linalg.cholesky(matrices, symmetrize_input=False)
        result = lax.linalg.triangular_solve(root, result, left_side=True, lower=True)
        return jnp.moveaxis(result, (-2, -1), (0, 1))
    position = with_batch_axes(np.arange(size), matrices.ndim - 1)
    for index in range(size - 1):
        factors = jnp.where(position > index, matrices[:, index, None] / matrices[index, index], 0)
        matrices, result = (array - factors * array[index] for array in (matrices, result))
    return result / jnp.sqrt(diagonal(matrices))[:, None]
