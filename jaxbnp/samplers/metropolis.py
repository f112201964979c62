"""Updating the parameters of every cluster of a family that is not conjugate, with no tuning."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbnp.families.nonconjugate_kernel import NonconjugateKernel
from jaxbnp.numerics.rows import Members


class _Point(NamedTuple):
    """All clusters' parameters [slots, parameters], and the posterior's shape about them."""

    position: Array
    is_possible: Array  # [slots, 1]
    gradient: Array
    information: Array  # the base's precision plus the rows' squared scores


def _evaluate(
    kernel: NonconjugateKernel, members: Members, position: Array, earlier: Array
) -> tuple[_Point, Array]:
    """Also the log posterior's gain since `earlier`, summed by row so that it does not cancel."""

    def terms(rows: Array, slots: Array) -> tuple[Array, ...]:
        new, old = (jnp.take(each, slots, 0, mode="clip") for each in (position, earlier))
        values, scores = jax.vmap(jax.value_and_grad(kernel.row_likelihood))(new, rows)
        scores = jnp.where(jnp.isfinite(scores), scores, 0)
        return values, values - jax.vmap(kernel.row_likelihood)(old, rows), scores, scores * scores

    def log_base(position: Array) -> Array:
        return jnp.add(*kernel.constrain(position)[1:])

    log_likelihood, gain, gradient, information = members.sum(terms)
    heights, slope = jax.vmap(jax.value_and_grad(log_base))(position)
    point = _Point(
        position,
        (log_likelihood + heights > -jnp.inf)[:, None],
        gradient.T + jnp.where(jnp.isfinite(slope), slope, 0),
        information.T + kernel.spreads**-2,
    )
    return point, (gain + heights - jax.vmap(log_base)(earlier))[:, None]


def _step(key: Array, kernel: NonconjugateKernel, members: Members, old: _Point) -> _Point:
    """Two times in three a Langevin step scaled by the information, else a jump in one coordinate.

    Both have random lengths. The jumps mend what gradients cannot: a far start, or a hard edge.
    """
    num_slots, size = old.position.shape
    uniform_key, normal_key = jax.random.split(key)
    # Slots come first, so that their number changes no draw.
    for_kind, for_length, for_index, for_test = jax.random.uniform(uniform_key, (num_slots, 4)).T[
        ..., None
    ]
    is_jump = for_kind < 1 / 3
    is_moved = ~is_jump | (jnp.arange(size) == (for_index * size).astype(int))

    def proposal(point: _Point) -> tuple[Array, Array]:
        variance = 4 * 0.02**for_length / point.information
        mean = point.position + jnp.where(is_jump, 0, variance * point.gradient / 2)
        return mean, jnp.where(is_jump, 2 * kernel.spreads * 1e-3**for_length, jnp.sqrt(variance))

    def log_chance(start: _Point, end: _Point) -> Array:
        return jax.scipy.stats.norm.logpdf(end.position, *proposal(start)).sum(1, keepdims=True)

    mean, sd = proposal(old)
    drawn = mean + sd * jax.random.normal(normal_key, old.position.shape)
    new, gain = _evaluate(kernel, members, jnp.where(is_moved, drawn, old.position), old.position)
    log_ratio = gain + log_chance(new, old) - log_chance(old, new)
    # Only a start can be impossible, and from there any move will do.
    is_accepted = (jnp.log1p(-for_test) < log_ratio) | ~old.is_possible
    return jax.tree.map(lambda new, old: jnp.where(is_accepted, new, old), new, old)


def update(key: Array, kernel: NonconjugateKernel, members: Members, num_steps: int) -> Array:
    """The kernel's positions after so many Metropolis-Hastings steps."""

    def step(point: _Point, key: Array) -> tuple[_Point, None]:
        return _step(key, kernel, members, point), None

    start, _ = _evaluate(kernel, members, kernel.positions.T, kernel.positions.T)
    return lax.scan(step, start, jax.random.split(key, num_steps))[0].position.T
