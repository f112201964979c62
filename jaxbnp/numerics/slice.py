"""Slice sampling with nothing to tune."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbnp.numerics.backend import in_float64
from jaxbnp.numerics.lanes import in_any_lane
from jaxbnp.numerics.random import derived_uniform

# Staying put after so many tries is exact too, since the way back takes as many.
_MAX_TRIES = 100


class _Search(NamedTuple):
    num_tries: Array
    level: Array
    low: Array
    high: Array
    result: Array
    is_pending: Array


def slice_step(key: Array, log_density: Callable[[Array], Array], position: Array) -> Array:
    """One update of each of the independent coordinates of `position`.

    An interval of random width, from 2 to 512, is placed at random and shrunk towards the position
    until a draw from it lies in the slice. Neal (2003), Slice sampling, without the stepping out.
    """
    words = jax.random.bits(key, position.shape, jnp.uint32)
    for_level, for_width, for_place = (derived_uniform(words, jnp.int32(-i)) for i in (1, 2, 3))
    width, depth = 2 * 256**for_width, jnp.log(for_level)

    @in_float64
    def compare(height: Array, level: Array, is_first: Array) -> tuple[Array, Array]:
        return jnp.where(is_first, height + depth, level), ~is_first & (height >= level)

    def try_once(search: _Search) -> _Search:
        # The first turn only sets the level, so that the density is compiled once.
        is_first, (low, high) = search.num_tries == 0, search[2:4]
        proposal = low + derived_uniform(words, search.num_tries) * (high - low)
        proposal = jnp.where(is_first, position, proposal)
        level, is_inside = compare(log_density(proposal), search.level, is_first)
        is_found = search.is_pending & is_inside
        return _Search(
            search.num_tries + 1,
            level,
            jnp.where(proposal < position, proposal, low),
            jnp.where(proposal > position, proposal, high),
            jnp.where(is_found, proposal, search.result),
            search.is_pending & ~is_found,
        )

    low = position - for_place * width
    level = in_float64(jnp.zeros_like)(position)
    start = _Search(jnp.int32(0), level, low, low + width, position, jnp.ones(position.shape, bool))
    return lax.while_loop(
        lambda search: in_any_lane(search.is_pending.any()) & (search.num_tries < _MAX_TRIES),
        try_once,
        start,
    ).result
