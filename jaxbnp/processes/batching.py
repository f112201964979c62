"""From one draw of a process to a batch of them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnp.numerics.backend import on_cpu
from jaxbnp.parameters import as_shape
from jaxbnp.priors import PitmanYor


def draw_batch(
    draw: Callable[..., Any], key: Array, prior: PitmanYor, sample_shape: Any, *sizes: int
) -> Any:
    """Independent `draw(key, concentration, discount, *sizes)`, [*sample_shape, *batch, ...]."""
    parameters = jnp.asarray(prior.concentration, float), jnp.asarray(prior.discount, float)
    return _draw_batch(draw, key, parameters, as_shape("sample_shape", sample_shape), sizes)


@functools.partial(jax.jit, static_argnames=("draw", "sample_shape", "sizes"))
def _draw_batch(
    draw: Callable[..., Any],
    key: Array,
    parameters: tuple[Array, Array],
    sample_shape: tuple[int, ...],
    sizes: tuple[int, ...],
) -> Any:
    shape = sample_shape + jnp.broadcast_shapes(*(array.shape for array in parameters))
    count = math.prod(shape)
    arguments = (
        jax.random.split(key, count),
        *(jnp.broadcast_to(array, shape).ravel() for array in parameters),
    )
    # Equal tiles of draws that stay in cache; on a GPU, that only stay in memory.
    num_tiles = max(math.ceil(count * max(sizes) / (2**15 if on_cpu() else 2**26)), 1)
    tile = math.ceil(count / num_tiles)
    num_tiles = math.ceil(count / max(tile, 1))
    index = jnp.minimum(jnp.arange(num_tiles * tile), count - 1).reshape(num_tiles, tile)
    draws = jax.lax.map(
        jax.vmap(lambda each: draw(*each, *sizes)), [array[index] for array in arguments]
    )
    return jax.tree.map(
        lambda leaf: jax.lax.collapse(leaf, 0, 2)[:count].reshape(shape + leaf.shape[2:]), draws
    )
