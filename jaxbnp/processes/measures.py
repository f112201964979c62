"""Random probability measures over a NumPyro base distribution."""

import math
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbnp.numerics.random import pick_indices
from jaxbnp.parameters import as_count, as_shape, is_traced, require
from jaxbnp.priors import PitmanYor
from jaxbnp.processes.partitions import chinese_restaurant
from jaxbnp.processes.weights import log_stick_weights
from jaxbnp.pytree import Pytree

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


def _distributions() -> Any:
    # Imported on use, because NumPyro would slow the start of programs that only fit.
    import numpyro.distributions

    return numpyro.distributions


class Measure(Pytree):
    """A draw of a process: some atoms, and the mass left over for the infinitely many others.

    Attributes:
        atoms: [*batch, T, *event].
        log_weights: [*batch, T].
        log_leftover: [*batch].
        rest: the process that shares out the leftover mass.
        base: the distribution of its atoms.
    """

    atoms: Array
    log_weights: Array
    log_leftover: Array
    rest: PitmanYor
    base: "Distribution"

    @property
    def weights(self) -> Array:
        return jnp.exp(self.log_weights)

    @property
    def leftover(self) -> Array:
        return jnp.exp(self.log_leftover)

    def cdf(self, x: ArrayLike) -> Array:
        """P(X <= x), with `x` broadcast against the batch.

        The leftover mass counts at its expectation, the base, which is off by under `leftover`.
        """
        if self.base.event_shape:
            raise ValueError(f"cdf needs a scalar base, got event shape {self.base.event_shape}")
        x, base = jnp.asarray(x), self.base
        if isinstance(base, _distributions().ExpandedDistribution):
            base = base.base_dist
        support = base.support
        low, high = (
            getattr(support, "lower_bound", -jnp.inf),
            getattr(support, "upper_bound", jnp.inf),
        )
        # NumPyro's formulas hold only on the support.
        inside = base.cdf(jnp.clip(jnp.floor(x) if base.is_discrete else x, low, high))
        of_base = jnp.where(x < low, 0, jnp.where(x >= high, 1, inside))
        return atomic_cdf(self.atoms, self.weights, x) + self.leftover * of_base

    def sample(self, key: Array, sample_shape: Any = ()) -> Array:
        """Draws [*sample_shape, *batch, *event], with no truncation error within one call.

        Those that land in the leftover mass share new atoms as the rest of the process would.
        """
        sample_shape, batch_shape = as_shape("sample_shape", sample_shape), self.log_leftover.shape
        count, num_atoms = math.prod(sample_shape), self.log_weights.shape[-1]
        landing_key, seating_key, atoms_key = jax.random.split(key, 3)
        log_masses = jnp.append(self.log_weights, self.log_leftover[..., None], -1)
        picks = pick_indices(landing_key, log_masses, count)
        concentration = jnp.broadcast_to(self.rest.concentration, batch_shape)
        tables = chinese_restaurant(
            seating_key, concentration, self.rest.discount, num_customers=max(count, 1)
        )
        is_new = picks == num_atoms
        picks += jnp.where(is_new, jnp.take_along_axis(tables, jnp.cumsum(is_new, -1) - 1, -1), 0)
        new_atoms = _sample_atoms(atoms_key, self.base, batch_shape, count)
        return take_atoms(jnp.append(self.atoms, new_atoms, len(batch_shape)), picks, sample_shape)


def atomic_cdf(atoms: Array, weights: Array, x: ArrayLike) -> Array:
    return jnp.where(atoms <= jnp.asarray(x)[..., None], weights, 0).sum(-1)


def take_atoms(atoms: Array, picks: Array, sample_shape: tuple[int, ...]) -> Array:
    """[*sample_shape, *batch, *event] from atoms [*batch, T, *event] and picks [*batch, count]."""
    axis = picks.ndim - 1
    index = jnp.expand_dims(picks, range(picks.ndim, atoms.ndim))
    draws = jnp.moveaxis(jnp.take_along_axis(atoms, index, axis), axis, 0)
    return draws.reshape(sample_shape + draws.shape[1:])


def _sample_atoms(
    key: Array, base: "Distribution", batch_shape: tuple[int, ...], count: int
) -> Array:
    return jnp.moveaxis(base.expand(batch_shape).sample(key, (count,)), 0, len(batch_shape))


def batch_shape_of(prior: PitmanYor, base: "Distribution") -> tuple[int, ...]:
    if not isinstance(base, _distributions().Distribution):
        raise TypeError(f"base must be a NumPyro distribution, got {base!r}")
    return jnp.broadcast_shapes(
        np.shape(prior.concentration), np.shape(prior.discount), base.batch_shape
    )


def random_measure(
    key: Array,
    base: "Distribution",
    concentration: ArrayLike,
    discount: ArrayLike = 0.0,
    *,
    truncation: int,
    sample_shape: Any = (),
) -> Measure:
    """A draw of the process, with its first `truncation` atoms in size-biased order."""
    prior = PitmanYor.fixed(concentration, discount)
    shape = as_shape("sample_shape", sample_shape) + batch_shape_of(prior, base)
    concentrations, discounts = (jnp.broadcast_to(leaf, shape) for leaf in jax.tree.leaves(prior))
    weights_key, atoms_key = jax.random.split(key)
    log_masses = log_stick_weights(weights_key, concentrations, discounts, truncation=truncation)
    rest = PitmanYor(concentrations + truncation * discounts, discounts)
    return Measure(_sample_atoms(atoms_key, base, shape, truncation), *log_masses, rest, base)


def _distinct(observations: Any, event_shape: tuple[int, ...]) -> tuple[Any, Any]:
    """The distinct observations and their counts; padded with counts of 0 when traced."""
    values = jnp.asarray(observations) if is_traced(observations) else np.asarray(observations)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"observations must be numbers, got {values.dtype}")
    if values.ndim == 0 or values.shape[1:] != event_shape or not len(values):
        raise ValueError(
            f"observations must be one or more of shape {event_shape}, got {values.shape}"
        )
    require("observations", values, np.isfinite, "finite")
    if is_traced(values):
        return jnp.unique(values, axis=0, return_counts=True, size=len(values))
    return np.unique(values, axis=0, return_counts=True)


def posterior_measure(
    key: Array,
    observations: ArrayLike,
    base: "Distribution",
    concentration: ArrayLike,
    discount: ArrayLike = 0.0,
    *,
    truncation: int,
    sample_shape: Any = (),
) -> Measure:
    """A draw of the process given `observations` [n, *event] of it.

    The K distinct observations come first. They and the rest have weights Dirichlet(n_1 - d, ...,
    n_K - d, a + K d). Then come `truncation` atoms of the rest, a process of concentration a + K d.
    """
    prior, truncation = PitmanYor.fixed(concentration, discount), as_count("truncation", truncation)
    shape = as_shape("sample_shape", sample_shape) + batch_shape_of(prior, base)
    if base.is_discrete and (is_traced(discount) or np.any(prior.discount)):
        raise ValueError(
            "with a discrete base the discount must be 0: ties no longer mark the atoms"
        )
    values, counts = _distinct(observations, base.event_shape)
    priors = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, shape).ravel(), prior)
    weights_key, atoms_key = jax.random.split(key)
    keys = jax.random.split(weights_key, math.prod(shape))
    weights = jax.vmap(
        lambda key, prior: prior.sample_weights(key, jnp.asarray(counts), truncation)
    )(keys, priors)
    log_masses = jnp.concatenate(
        [weights.log_occupied, weights.log_fresh, weights.log_remainders[:, -1:]], -1
    )
    log_masses = jax.nn.log_softmax(log_masses).reshape(*shape, log_masses.shape[-1])
    seen = jnp.broadcast_to(values, shape + values.shape)
    atoms = jnp.append(seen, _sample_atoms(atoms_key, base, shape, truncation), len(shape))
    num_atoms = (counts > 0).sum() + truncation
    rest = PitmanYor(
        *(
            leaf.reshape(shape)
            for leaf in (priors.concentration + num_atoms * priors.discount, priors.discount)
        )
    )
    return Measure(atoms, log_masses[..., :-1], log_masses[..., -1], rest, base)
