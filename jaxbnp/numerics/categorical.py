"""A categorical draw from one uniform, over options that arrive a few at a time."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbnp.numerics.linalg import largest


class Draw(NamedTuple):
    """The choice among the options so far, elementwise over any batch shape.

    Options of weight 0 are never chosen and change nothing. The first option gets the fine
    resolution of floats near 0, so the rarest should come first.
    """

    choice: Array
    uniform: Array  # on (0, 1] and independent of the choice
    total: Array  # the weight so far, in units of exp(log_unit)
    log_unit: Array


def first_option(uniform: Array, log_weight: Array | float, choice: int) -> Draw:
    log_weight = jnp.broadcast_to(log_weight, uniform.shape).astype(uniform.dtype)
    return Draw(
        jnp.full(uniform.shape, choice, jnp.int32),
        uniform,
        (log_weight > -jnp.inf).astype(uniform.dtype),
        jnp.maximum(log_weight, jnp.finfo(uniform.dtype).min),
    )


def offer(draw: Draw, first: Array, log_weights: Array, factors: Sequence[Array] = ()) -> Draw:
    """Add options `first`, `first` + 1, ... with weights exp(log_weights) [options, ...].

    `factors` multiply the weights. A NaN among the weights makes the total NaN.
    """
    log_unit = largest([draw.log_unit, *log_weights])
    earlier = draw.total * jnp.exp(draw.log_unit - log_unit)
    weights = jnp.exp(log_weights - log_unit)
    # Written out, the running sum fuses; `cumsum` along a leading axis is slow on a CPU.
    terms = map(jnp.multiply, weights, factors) if factors else weights
    bounds = list(itertools.accumulate(terms, initial=earlier))
    position = draw.uniform * bounds[-1]
    choice, lower, upper = draw.choice, jnp.zeros_like(earlier), earlier
    for index, (start, end) in enumerate(itertools.pairwise(bounds)):
        is_past = position > start
        choice = jnp.where(is_past, first + index, choice)
        lower, upper = jnp.where(is_past, start, lower), jnp.where(is_past, end, upper)
    # Where the uniform fell within the chosen option is uniform again.
    uniform = jnp.where(bounds[-1] > earlier, (position - lower) / (upper - lower), draw.uniform)
    return Draw(choice, uniform, bounds[-1], log_unit)
