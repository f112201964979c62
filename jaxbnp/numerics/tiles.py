"""Cutting the row axis into tiles, so that what is computed for each row stays in cache."""

import math

import jax.numpy as jnp
from jax import Array

from jaxbnp.numerics.backend import on_cpu


def tile_length(num_rows: int) -> int:
    """Equal tiles of whole vectors. A GPU pays a launch for each tile, so its tiles are long."""
    num_tiles = math.ceil(num_rows / (1024 if on_cpu() else 65536))
    return 8 * math.ceil(num_rows / num_tiles / 8)


def to_tiles(array: Array, fill: float) -> Array:
    """[rows, ...] -> [tiles, length, ...], with the last tile padded by `fill`."""
    length = tile_length(len(array))
    padding = [(0, -len(array) % length)] + [(0, 0)] * (array.ndim - 1)
    return jnp.pad(array, padding, constant_values=fill).reshape(-1, length, *array.shape[1:])
