"""One chain of a standardized model: its start, its description, and a step around a move."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import entr

from jaxbnp.families.base import Clusters
from jaxbnp.mixture import IMPUTED, POSITIONS, Mixture
from jaxbnp.numerics.rows import PADDING, Rows
from jaxbnp.samplers import imputation, learning, metropolis, starts
from jaxbnp.samplers.moves import Move, State, compact

_METROPOLIS_STEPS, _METROPOLIS_STEPS_AT_START = 3, 200


@jax.jit
def summarize(labels: Array, model: Mixture, rows: Rows) -> Clusters:
    return model.family.summarize(rows.members(labels, model.max_clusters))


def log_likelihood(clusters: Clusters, model: Mixture) -> Array:
    """log p(data | partition)."""
    return jnp.where(clusters.size > 0, model.family.log_marginal(clusters), 0).sum()


def trace_shapes(model: Mixture) -> dict[str, tuple[int, ...]]:
    """Of the values that `describe` gives."""
    learned = {name: hyperprior.shape for name, hyperprior in model.learned.items()}
    return {"num_clusters": (), "entropy": (), "log_joint": (), **learned}


def describe(state: State, clusters: Clusters, model: Mixture, rows: Rows) -> dict[str, Array]:
    """Learned parameters are given on their unconstrained scales."""
    sizes, (fixed, _) = clusters.size, model.given(state.latent, rows)
    log_joint = fixed.prior.log_eppf(sizes) + log_likelihood(clusters, fixed)
    for name, hyperprior in model.learned.items():
        log_joint += hyperprior.natural_log_density(state.latent[name])
    return {
        "num_clusters": (sizes > 0).sum(dtype=jnp.int32),
        "entropy": entr(sizes / sizes.sum()).sum(),
        "log_joint": log_joint,
        **{name: state.latent[name] for name in model.learned},
    }


def latent_shapes(model: Mixture, rows: Rows) -> dict[str, tuple[int, ...]]:
    shapes = {name: hyperprior.shape for name, hyperprior in model.learned.items()}
    if rows.gaps is not None:
        shapes[IMPUTED] = rows.gaps.is_imputed.shape
    if not model.is_conjugate:
        shapes[POSITIONS] = model.family.size, model.max_clusters
    return shapes


def with_slots(latent: dict[str, Any], num_slots: int) -> dict[str, Any]:
    """On the host, for many states: with room for so many clusters, which none may exceed."""
    if POSITIONS not in latent:
        return latent
    positions = np.pad(latent[POSITIONS], [(0, 0), (0, 0), (0, num_slots)])
    return latent | {POSITIONS: positions[..., :num_slots]}


def start(key: Array, labels: Array, model: Mixture, rows: Rows, num_clusters: Any = 0) -> State:
    """A state with so many clusters; as many as seem right if 0; `labels` if negative."""
    labels_key, base_key, update_key = jax.random.split(key, 3)
    latent = {name: hyperprior.mode() for name, hyperprior in model.learned.items()}
    if rows.gaps is not None:
        latent[IMPUTED] = rows.values[rows.gaps.rows]
    if not model.is_conjugate:
        latent[POSITIONS] = model.family.sample_base(base_key, model.max_clusters)
    fixed, _ = model.given(latent, rows)
    chosen, overflowed = starts.start(labels_key, fixed, rows, num_clusters)
    labels = jnp.where((num_clusters < 0) | (labels == PADDING), labels, chosen)
    labels, _ = compact(labels, model.max_clusters, rows)
    if not model.is_conjugate:
        members = rows.members(labels, model.max_clusters)
        latent[POSITIONS] = metropolis.update(
            update_key, fixed.family, members, _METROPOLIS_STEPS_AT_START
        )
    return State(labels, overflowed & (num_clusters >= 0), latent)


def transition(
    move: Move, key: Array, state: State, clusters: Clusters, model: Mixture, rows: Rows
) -> tuple[State, Clusters | None]:
    """Update the latent values and make `move`. Also the new clusters, where they are known."""
    labels, latent = state.labels, dict(state.latent)
    if latent:
        key, prior_key, parameters_key, base_key, imputation_key = jax.random.split(key, 5)
        latent |= learning.update_prior(
            prior_key, model.prior, latent, clusters.size, rows.total_count
        )
    fixed, complete = model.given(latent, rows)
    if not model.is_conjugate:
        members = rows.members(labels, model.max_clusters)
        positions = metropolis.update(parameters_key, fixed.family, members, _METROPOLIS_STEPS)
        clusters = clusters._replace(position=positions)

    labels, clusters, overflowed, positions = move(key, labels, clusters, fixed, complete)

    if not model.is_conjugate:
        latent[POSITIONS] = positions
    elif not model.keeps_clusters(rows):
        clusters = summarize(labels, fixed, complete) if clusters is None else clusters
        parameters = learning.sample_all_parameters(parameters_key, fixed.family, clusters)
        latent |= learning.update_base(
            base_key, model.family, latent, parameters, clusters.size > 0
        )
        if rows.gaps is not None:
            labels, latent[IMPUTED] = imputation.impute(
                imputation_key, labels, clusters.size, parameters, fixed, complete
            )
        clusters = None
    return State(labels, state.overflowed | overflowed, latent), clusters
