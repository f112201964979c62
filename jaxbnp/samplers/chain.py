"""What every sampler shares: a chain's state, its start, and the step around a move."""

import functools
from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import entr

from jaxbnp.families.base import Clusters
from jaxbnp.mixture import Mixture
from jaxbnp.numerics.rows import PADDING, Rows
from jaxbnp.samplers import starts


class State(NamedTuple):
    """It holds nothing derived from the model or the data, so both may change between steps."""

    labels: Array  # [n], using each of 0, ..., num_clusters - 1
    overflowed: Array  # whether any step so far needed more than `max_clusters` slots
    latent: dict[str, Array] = {}  # noqa: RUF012


class Info(NamedTuple):
    """A description of the state after a step."""

    num_clusters: Array
    entropy: Array  # -sum (n_k / n) log(n_k / n)
    log_joint: Array  # log p(data, partition), in the data's units
    overflowed: Array


class Moved(NamedTuple):
    labels: Array
    clusters: Clusters | None  # if the move keeps them up to date; else the labels have no gaps
    overflowed: Array


class Move(Protocol):
    """A transition of one chain that leaves the posterior of a standardized model invariant.

    Given more slots and the same key, it makes the same draws.
    """

    def __call__(
        self, key: Array, labels: Array, clusters: Clusters, model: Mixture, rows: Rows
    ) -> Moved: ...


class GibbsSweep(Move, Protocol):
    # Where a runner should keep its chain axis.
    chain_axis: ClassVar[int]
    # How many sweeps may pass before the clusters are summarized afresh.
    refresh_period: ClassVar[int]


def compact(labels: Array, num_labels: int, rows: Rows) -> tuple[Array, Array]:
    """Renumber labels from 0 without gaps, keeping their order; also count them."""
    is_used = jnp.zeros(num_labels, jnp.int32).at[labels].set(1, wrap_negative_indices=False)
    ranks = jnp.cumsum(rows.maximum(is_used), dtype=jnp.int32)
    return jnp.where(labels == PADDING, PADDING, ranks[labels] - 1), ranks[-1]


@jax.jit
def summarize(labels: Array, model: Mixture, rows: Rows) -> Clusters:
    return model.family.summarize(rows.members(labels, model.max_clusters))


def log_likelihood(clusters: Clusters, model: Mixture) -> Array:
    """log p(data | partition)."""
    return jnp.where(clusters.size > 0, model.family.log_marginal(clusters), 0).sum()


def trace_types(model: Mixture) -> dict[str, tuple[tuple[int, ...], Any]]:
    """The shape and type of each value that `describe` gives."""
    return {"num_clusters": ((), jnp.int32), "entropy": ((), float), "log_joint": ((), float)}


def latent_types(model, rows): return {}
def with_slots(state, num_slots): return state


def describe(state: State, clusters: Clusters, model: Mixture, rows: Rows) -> dict[str, Array]:
    sizes = clusters.size
    return {
        "num_clusters": (sizes > 0).sum(dtype=jnp.int32),
        "entropy": entr(sizes / sizes.sum()).sum(),
        "log_joint": model.prior.log_eppf(sizes) + log_likelihood(clusters, model),
    }


def start(key: Array, labels: Array, model: Mixture, rows: Rows, num_clusters: Any = 0) -> State:
    """A state with so many clusters; as many as seem right if 0; `labels` if negative."""
    chosen = starts.start(key, model, rows, num_clusters)
    labels = jnp.where((num_clusters < 0) | (labels == PADDING), labels, chosen)
    return State(compact(labels, model.max_clusters, rows)[0], jnp.zeros((), bool), {})


def transition(move, key, state, clusters, model, rows):
    moved = move(key, state.labels, clusters, model, rows)
    return State(moved.labels, state.overflowed | moved.overflowed, state.latent), moved.clusters


def standardize(model: Mixture, data: Any) -> tuple[Mixture, Rows, Any]:
    """`Mixture.standardize`, then rounding to the precision that JAX is set to."""
    model, data, log_jacobian = model.standardize(data)
    if model.needs_float64(data) and jnp.result_type(float) != jnp.float64:
        raise ValueError(
            "float32 cannot hold this model: a parameter is extreme, or rows lie too many units of "
            "the family's scale from its mean. Run under jax.enable_x64(), as fit does by itself."
        )
    return model, Rows(jnp.asarray(data, float)), log_jacobian


@jax.jit
def _init(key: Array, model: Mixture, rows: Rows) -> State:
    return start(key, jnp.zeros(rows.total_count, jnp.int32), model, rows)


def init(key: Array, model: Mixture, data: Any) -> State:
    """A random starting partition of `data` [n, d]."""
    model, rows, _ = standardize(model, data)
    return _init(key, model, rows)


@functools.partial(jax.jit, static_argnames="move")
def _step(move: Move, key: Array, state: State, model: Mixture, rows: Rows) -> tuple[State, Info]:
    clusters = summarize(state.labels, model, rows)
    labels, clusters, overflowed = move(key, state.labels, clusters, model, rows)
    if clusters is None:
        clusters = summarize(labels, model, rows)
    else:
        labels, _ = compact(labels, model.max_clusters, rows)
    # Labels from a model with more slots would otherwise be dropped silently.
    overflowed |= (
        state.overflowed | ((state.labels < 0) | (state.labels >= model.max_clusters)).any()
    )
    return State(labels, overflowed), Info(**describe(state, clusters, model, rows), overflowed=overflowed)


def step_with(
    move: Move, key: Array, state: State, model: Mixture, data: Any
) -> tuple[State, Info]:
    model, rows, log_jacobian = standardize(model, data)
    if jnp.shape(state.labels) != (rows.total_count,):
        raise ValueError(
            f"state.labels has shape {jnp.shape(state.labels)}, but data has {rows.total_count} "
            "rows. A step takes one chain; use jax.vmap for several."
        )
    state = state._replace(labels=jnp.asarray(state.labels, jnp.int32))
    state, info = _step(move, key, state, model, rows)
    return state, info._replace(log_joint=info.log_joint + log_jacobian)
