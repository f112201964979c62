"""Stick-breaking in log space, where float32 keeps sticks near 0 and near 1."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbnp.numerics.random import log_gamma


def stick_shapes(concentration: ArrayLike, discount: ArrayLike, num_sticks: int) -> Array:
    """Shapes [..., num_sticks, 2] of v_j ~ Beta(1 - d, a + j d), for j from 1."""
    concentration = jnp.asarray(concentration, float)[..., None]
    discount = jnp.asarray(discount, float)[..., None]
    rest = concentration + jnp.arange(1, num_sticks + 1) * discount
    return jnp.stack([jnp.broadcast_to(1 - discount, rest.shape), rest], axis=-1)


def sample_logits(key: Array, shapes: Array) -> Array:
    """logit(v) for v ~ Beta(shapes[..., 0], shapes[..., 1]), differentiable in the shapes."""
    log_pairs = log_gamma(key, shapes.ravel()).reshape(shapes.shape)
    return log_pairs[..., 0] - log_pairs[..., 1]


def break_sticks(logits: Array) -> tuple[Array, Array]:
    """From logit(v) [..., T], the log weights [..., T] and log remainders [..., T + 1].

    Remainder j is the mass before stick j is broken: the first is 1, the last is left over.
    """
    log_left = jnp.cumulative_sum(jax.nn.log_sigmoid(-logits), axis=-1, include_initial=True)
    return jax.nn.log_sigmoid(logits) + log_left[..., :-1], log_left
