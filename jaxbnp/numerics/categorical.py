"""A categorical draw from one random word, over options that arrive a few at a time."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxbnp.numerics.linalg import largest
from jaxbnp.numerics.random import derived_uniform


class Draw(NamedTuple):
    """The choice among the options so far, elementwise over any batch shape.

    Options of weight 0 are never chosen and change nothing. The first option gets the fine
    resolution of floats near 0, so the rarest should come first.
    """

    choice: Array
    total: Array  # the weight so far, in units of exp(log_unit)
    log_unit: Array


def first_option(log_weight: Array, choice: int) -> Draw:
    return Draw(
        jnp.full(log_weight.shape, choice, jnp.int32),
        (log_weight > -jnp.inf).astype(log_weight.dtype),
        jnp.maximum(log_weight, jnp.finfo(log_weight.dtype).min),
    )


def offer(
    words: Array, draw: Draw, first: Array, log_weights: Array, factors: Sequence[Array] = ()
) -> Draw:
    """Add options `first`, `first` + 1, ... with weights exp(log_weights) [options, ...].

    `words` are random uint32, the same for every offer of a draw. `factors` multiply the weights.
    A NaN among the weights makes the total NaN.
    """
    log_unit = largest([draw.log_unit, *log_weights])
    earlier = draw.total * jnp.exp(draw.log_unit - log_unit)
    weights = jnp.exp(log_weights - log_unit)
    # Written out, the running sum fuses; `cumsum` along a leading axis is slow on a CPU.
    terms = map(jnp.multiply, weights, factors) if factors else weights
    *starts, total = itertools.accumulate(terms, initial=earlier)
    position = derived_uniform(words, first) * total
    choice = draw.choice
    for index, start in enumerate(starts):
        choice = jnp.where(position > start, first + index, choice)
    return Draw(choice, total, log_unit)
