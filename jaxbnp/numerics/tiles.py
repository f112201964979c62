"""Cutting the row axis into tiles, so that what is computed for each row stays in cache."""

import math

import jax.numpy as jnp
from jax import Array

from jaxbnp.numerics.backend import on_cpu


def tile_length(num_rows: int, min_count: int = 1) -> int:
    """Equal tiles of whole vectors. A GPU pays a launch for each tile, so its tiles are long."""
    num_tiles = max(math.ceil(num_rows / (1024 if on_cpu() else 65536)), min_count)
    return 8 * math.ceil(num_rows / num_tiles / 8)


def to_tiles(array: Array, fill: float, length: int | None = None) -> Array:
    """[rows, ...] -> [tiles, length, ...], with the last tile padded by `fill`."""
    length = length or tile_length(len(array))
    padding = [(0, -len(array) % length)] + [(0, 0)] * (array.ndim - 1)
    return jnp.pad(array, padding, constant_values=fill).reshape(-1, length, *array.shape[1:])
