"""The public `init` and `step`: from a user's model and data to a chain of the standardized one."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnp.mixture import Mixture
from jaxbnp.numerics.rows import Rows
from jaxbnp.samplers import chain
from jaxbnp.samplers.moves import Move, State, compact


class Info(NamedTuple):
    """A description of the state after a step."""

    num_clusters: Array
    entropy: Array  # -sum (n_k / n) log(n_k / n)
    log_joint: Array  # log p(data, partition, latent values), in the data's units
    overflowed: Array
    learned: dict[str, Array]  # "concentration", "discount" and "scale", where they are learned


def standardize(model: Mixture, data: Any) -> tuple[Mixture, Rows, Any]:
    """`Mixture.standardize`, then rounding to the precision that JAX is set to."""
    model, rows, log_jacobian = model.standardize(data)
    if model.needs_float64(rows) and jnp.result_type(float) != jnp.float64:
        raise ValueError(
            "float32 cannot hold this model: a parameter or a count is extreme, or rows lie too "
            "far from the family's base. Run under jax.enable_x64(), as fit does by itself."
        )
    return *jax.tree.map(jnp.asarray, (model.with_floats(float), rows)), log_jacobian


@jax.jit
def _init(key: Array, model: Mixture, rows: Rows) -> State:
    return chain.start(key, jnp.zeros(rows.total_count, jnp.int32), model, rows)


def init(key: Array, model: Mixture, data: Any) -> State:
    """A random starting state for `data` [n, d]."""
    model, rows, _ = standardize(model, data)
    return _init(key, model, rows)


@functools.partial(jax.jit, static_argnames="move")
def _step(move: Move, key: Array, state: State, model: Mixture, rows: Rows) -> tuple[State, Info]:
    # Labels from a model with more slots would otherwise be dropped silently.
    is_out_of_range = ((state.labels < 0) | (state.labels >= model.max_clusters)).any()
    state = state._replace(overflowed=state.overflowed | is_out_of_range)
    clusters = chain.summarize(state.labels, *model.given(state.latent, rows))
    state, clusters = chain.transition(move, key, state, clusters, model, rows)
    if clusters is None:
        clusters = chain.summarize(state.labels, *model.given(state.latent, rows))
    values = chain.describe(state, clusters, model, rows)
    learned = {name: each.natural(values.pop(name)) for name, each in model.learned.items()}
    if model.is_conjugate:
        state = state._replace(labels=compact(state.labels, model.max_clusters, rows)[0])
    return state, Info(**values, overflowed=state.overflowed, learned=learned)


def step_with(
    move: Move, key: Array, state: State, model: Mixture, data: Any
) -> tuple[State, Info]:
    model, rows, log_jacobian = standardize(model, data)
    if jnp.shape(state.labels) != (rows.total_count,):
        raise ValueError(
            f"state.labels has shape {jnp.shape(state.labels)}, but data has {rows.total_count} "
            "rows. A step takes one chain; use jax.vmap for several."
        )
    shapes = {name: jnp.shape(value) for name, value in state.latent.items()}
    if shapes != (wanted := chain.latent_shapes(model, rows)):
        raise ValueError(
            f"state.latent has the shapes {shapes}, but this model and data need {wanted}. "
            "Take the state from init."
        )
    state = state._replace(labels=jnp.asarray(state.labels, jnp.int32))
    state, info = _step(move, key, state, model, rows)
    return state, info._replace(log_joint=info.log_joint + log_jacobian)
