"""Stick-breaking weights."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbnp.parameters import as_count
from jaxbnp.priors import PitmanYor
from jaxbnp.priors.sticks import break_sticks, sample_logits, stick_shapes
from jaxbnp.processes.batching import draw_batch


def _draw(
    key: Array, concentration: Array, discount: Array, truncation: int
) -> tuple[Array, Array]:
    logits = sample_logits(key, stick_shapes(concentration, discount, truncation))
    log_weights, log_remainders = break_sticks(logits)
    return log_weights, log_remainders[-1]


def log_stick_weights(
    key: Array,
    concentration: ArrayLike,
    discount: ArrayLike = 0.0,
    *,
    truncation: int,
    sample_shape: Any = (),
) -> tuple[Array, Array]:
    """The logs of the first weights [..., truncation], and of the mass left over [...].

    Weight j is v_j prod_{i<j} (1 - v_i), with v_j ~ Beta(1 - d, a + j d) for j from 1.
    """
    prior = PitmanYor.fixed(concentration, discount)
    return draw_batch(_draw, key, prior, sample_shape, as_count("truncation", truncation))


def stick_weights(
    key: Array,
    concentration: ArrayLike,
    discount: ArrayLike = 0.0,
    *,
    truncation: int,
    sample_shape: Any = (),
) -> tuple[Array, Array]:
    """The same as `log_stick_weights` without the logs, so small weights underflow to 0."""
    log_weights, log_leftover = log_stick_weights(
        key, concentration, discount, truncation=truncation, sample_shape=sample_shape
    )
    return jnp.exp(log_weights), jnp.exp(log_leftover)
