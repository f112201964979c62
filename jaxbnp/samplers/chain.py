"""What every sampler shares: a chain's state, its start, and the step around a move."""

import functools
from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import entr

from jaxbnp.families.base import Clusters
from jaxbnp.mixture import Mixture
from jaxbnp.numerics import linalg


class State(NamedTuple):
    """It holds nothing derived from the model or the data, so both may change between steps."""

    labels: Array  # [n], using each of 0, ..., num_clusters - 1
    overflowed: Array  # whether any step so far needed more than `max_clusters` slots


class Info(NamedTuple):
    """A description of the state after a step."""

    num_clusters: Array
    entropy: Array  # -sum (n_k / n) log(n_k / n)
    log_joint: Array  # log p(data, partition), in the data's units
    overflowed: Array


class Move(Protocol):
    """A transition of one chain that leaves the posterior of a standardized model invariant."""

    # Where a runner should keep its chain axis.
    chain_axis: ClassVar[int]
    # How many moves may pass before the clusters are summarized afresh. If 1, the move returns
    # no clusters, and labels without gaps.
    refresh_period: ClassVar[int]

    def __call__(
        self, key: Array, labels: Array, clusters: Clusters, model: Mixture, data: Array
    ) -> tuple[Array, Clusters, Array]:
        """The new labels, their clusters, and whether slots ran out.

        Given more slots and the same key, a move makes the same draws.
        """


def compact(labels: Array, num_labels: int) -> tuple[Array, Array]:
    """Renumber labels from 0 without gaps, keeping their order; also count them."""
    is_used = jnp.zeros(num_labels, jnp.int32).at[labels].set(1)
    ranks = jnp.cumsum(is_used, dtype=jnp.int32)
    return ranks[labels] - 1, ranks[-1]


@jax.jit
def summarize(labels: Array, model: Mixture, data: Array) -> Clusters:
    return model.family.summarize(data, labels, model.max_clusters)


def log_likelihood(clusters: Clusters, model: Mixture) -> Array:
    """log p(data | partition)."""
    return jnp.where(clusters.size > 0, model.family.log_marginal(clusters), 0).sum()


def describe(clusters: Clusters, model: Mixture) -> tuple[Array, Array, Array]:
    """The number of clusters, the entropy and the log joint."""
    sizes = clusters.size
    return (
        (sizes > 0).sum(dtype=jnp.int32),
        entr(sizes / sizes.sum()).sum(),
        model.prior.log_eppf(sizes) + log_likelihood(clusters, model),
    )


def start(key: Array, model: Mixture, data: Array) -> Array:
    """Fill half the slots: seed clusters at random rows, and give each row to the nearest seed.

    Gibbs sampling merges surplus clusters far more readily than it opens missing ones. Rows become
    seeds in proportion to their squared distance from earlier seeds, as in k-means++.
    """
    luck = jax.random.gumbel(key, (len(data),))

    def add_seed(label: Array, nearest: tuple[Array, Array]) -> tuple[Array, Array]:
        labels, least = nearest
        seed = data[jnp.argmax(jnp.log(least) + luck)]
        distances = linalg.total(jnp.square(data - seed).T)
        return jnp.where(distances < least, label.astype(jnp.int32), labels), jnp.minimum(
            distances, least
        )

    nothing = jnp.zeros(len(data), jnp.int32), jnp.full_like(luck, jnp.finfo(luck.dtype).max)
    return lax.fori_loop(0, (model.max_clusters + 1) // 2, add_seed, nothing)[0]


def standardize(model: Mixture, data: Any) -> tuple[Mixture, Array, Any]:
    """`Mixture.standardize`, then rounding to the precision that JAX is set to."""
    model, data, log_jacobian = model.standardize(data)
    if model.needs_float64(data) and jnp.result_type(float) != jnp.float64:
        raise ValueError(
            "float32 cannot hold this model: a parameter is extreme, or rows lie too many units of "
            "the family's scale from its mean. Run under jax.enable_x64(), as fit does by itself."
        )
    return model, jnp.asarray(data, float), log_jacobian


@jax.jit
def _init(key: Array, model: Mixture, data: Array) -> State:
    return State(compact(start(key, model, data), model.max_clusters)[0], jnp.zeros((), bool))


def init(key: Array, model: Mixture, data: Any) -> State:
    """A random starting partition of `data` [n, d]."""
    model, data, _ = standardize(model, data)
    return _init(key, model, data)


@functools.partial(jax.jit, static_argnames="move")
def _step(move: Move, key: Array, state: State, model: Mixture, data: Array) -> tuple[State, Info]:
    clusters = summarize(state.labels, model, data)
    labels, clusters, overflowed = move(key, state.labels, clusters, model, data)
    if clusters is None:
        clusters = summarize(labels, model, data)
    else:
        labels, _ = compact(labels, model.max_clusters)
    # Labels from a model with more slots would otherwise be dropped silently.
    overflowed |= (
        state.overflowed | ((state.labels < 0) | (state.labels >= model.max_clusters)).any()
    )
    return State(labels, overflowed), Info(*describe(clusters, model), overflowed)


def step_with(
    move: Move, key: Array, state: State, model: Mixture, data: Any
) -> tuple[State, Info]:
    model, data, log_jacobian = standardize(model, data)
    if jnp.shape(state.labels) != (len(data),):
        raise ValueError(
            f"state.labels has shape {jnp.shape(state.labels)}, but data has {len(data)} rows. "
            "A step takes one chain; use jax.vmap for several."
        )
    state = state._replace(labels=jnp.asarray(state.labels, jnp.int32))
    state, info = _step(move, key, state, model, data)
    return state, info._replace(log_joint=info.log_joint + log_jacobian)
