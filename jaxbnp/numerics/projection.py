"""Integrating a Gaussian over some of its coordinates, for many rows with different gaps."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbnp.numerics import linalg


class Projection(NamedTuple):
    """Of the quadratic |residual + whitener @ step|^2 over steps in the missing coordinates."""

    step: Array  # [d, ...], the best one
    distance: Array  # what is left of the quadratic
    root: Array  # [d, d, ...]; root @ root' is the missing coordinates' conditional covariance
    log_volume: Array  # the log determinant of that root


def project(whitener: Array, residual: Array, is_missing: Array) -> Projection:
    """These are normal equations, so call it in float64."""
    design = jnp.where(is_missing, whitener, 0)
    transposed = design.swapaxes(0, 1)
    precision = linalg.multiply(transposed, design) + ~is_missing * linalg.identity_like(design)
    inverse_root = linalg.inverse_cholesky(precision)
    root = jnp.where(is_missing, inverse_root.swapaxes(0, 1), 0)
    step = -linalg.apply(root, linalg.apply(inverse_root, linalg.apply(transposed, residual)))
    distance = linalg.total(jnp.square(residual + linalg.apply(design, step)))
    return Projection(step, distance, root, linalg.total(jnp.log(linalg.diagonal(inverse_root))))
