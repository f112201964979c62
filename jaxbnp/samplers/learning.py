"""Updating the learned parameters of the prior and of the base measure."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxbnp import hyperpriors
from jaxbnp.families.base import Clusters, ConjugateKernel, Parameters
from jaxbnp.hyperpriors import Hyperprior
from jaxbnp.numerics.backend import in_float64
from jaxbnp.numerics.slice import slice_step


def _update(
    key: Array, hyperprior: Hyperprior, position: Array, log_likelihood: Callable[[Array], Array]
) -> Array:
    log_prior = hyperprior.log_density()

    def log_density(position: Array) -> Array:
        return in_float64(jnp.add)(log_prior(position), log_likelihood(position))

    return slice_step(key, log_density, position)


def update_prior(
    key: Array, prior: Any, positions: dict[str, Array], sizes: Array, num_rows: int
) -> dict[str, Array]:
    """One slice step for each learned parameter, given the partition alone."""
    learned = hyperpriors.find(prior)
    positions = {name: positions[name] for name in learned}

    def log_eppf(prior: Any, positions: dict[str, Array], sizes: Array) -> Array:
        return hyperpriors.fix(prior, positions).log_eppf(sizes)

    # It is of order n log n, and the slice must see differences of a hundredth.
    evaluate = in_float64(log_eppf) if num_rows > 1024 else log_eppf
    for own_key, name in zip(jax.random.split(key, len(learned)), learned, strict=True):
        positions[name] = _update(
            own_key,
            learned[name],
            positions[name],
            lambda position, name=name: evaluate(prior, positions | {name: position}, sizes),  # type: ignore[misc]
        )
    return positions


def sample_all_parameters(key: Array, kernel: ConjugateKernel, clusters: Clusters) -> Parameters:
    """For every slot, from a key of its own, so that more slots change no draw."""
    keys = jax.random.split(key, len(clusters.size))
    singles = jax.tree.map(lambda leaf: leaf[..., None, :], clusters)
    parameters = jax.vmap(kernel.sample_parameters, (0, -1), -1)(keys, singles)
    return jax.tree.map(lambda leaf: leaf[..., 0, :], parameters)


def update_base(
    key: Array,
    kernel: ConjugateKernel,
    positions: dict[str, Array],
    parameters: Parameters,
    is_occupied: Array,
) -> dict[str, Array]:
    """One slice step for each learned parameter, given the occupied clusters' parameters."""
    learned, likelihoods = (
        hyperpriors.find(kernel),
        kernel.learned_likelihoods(parameters, is_occupied),
    )

    def update(key: Array, name: str) -> Array:
        def log_likelihood(position: Array) -> Array:
            each = likelihoods[name](learned[name].value(position))
            return each if position.ndim else each.sum()

        return _update(key, learned[name], positions[name], log_likelihood)

    return dict(
        zip(learned, map(update, jax.random.split(key, len(learned)), learned), strict=True)
    )
