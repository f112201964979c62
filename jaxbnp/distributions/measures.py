"""Distributions over a random measure's draws, and over mixtures with the labels summed out."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from jax import Array
from jax.scipy.special import logsumexp
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints

from jaxbnp.distributions.sticks import LogitSticks
from jaxbnp.numerics.random import pick_indices
from jaxbnp.parameters import require
from jaxbnp.priors import PitmanYor
from jaxbnp.processes import measures


def _as_log_weights(weights: ArrayLike | None, log_weights: ArrayLike | None) -> Array:
    if (weights is None) == (log_weights is None):
        raise TypeError("give either weights or log_weights")
    if weights is not None:
        require("weights", weights, lambda weight: weight >= 0, "at least 0")
        # A weight that has underflowed must give a gradient of 0, not NaN.
        is_zero = jnp.asarray(weights) == 0
        log_weights = jnp.where(
            is_zero, -jnp.inf, jnp.log(jnp.where(is_zero, 1, jnp.asarray(weights)))
        )
    log_weights = jnp.atleast_1d(jnp.asarray(log_weights, float))
    total = jnp.exp(logsumexp(log_weights, -1))
    require("the sum of the weights", total, lambda total: abs(total - 1) < 1e-3, "1")
    return jax.nn.log_softmax(log_weights)


class DiscreteMeasure(Distribution):
    """Atoms [*batch, T, *event] with weights [*batch, T], for `event_dim` event axes.

    `log_prob` is the log of the mass at a value, summed over equal atoms.
    """

    pytree_data_fields = ("atoms", "log_weights")

    def __init__(
        self,
        atoms: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        log_weights: ArrayLike | None = None,
        event_dim: int = 0,
        validate_args: bool | None = None,
    ) -> None:
        atoms, log_weights = jnp.asarray(atoms), _as_log_weights(weights, log_weights)
        split = atoms.ndim - event_dim
        if split < 1 or atoms.shape[split - 1] != log_weights.shape[-1]:
            raise ValueError(
                f"atoms of shape {atoms.shape} with event_dim={event_dim} do not match "
                f"{log_weights.shape[-1]} weights"
            )
        shape = jnp.broadcast_shapes(atoms.shape[:split], log_weights.shape)
        self.atoms = jnp.broadcast_to(atoms, shape + atoms.shape[split:])
        self.log_weights = jnp.broadcast_to(log_weights, shape)
        super().__init__(shape[:-1], atoms.shape[split:], validate_args=validate_args)

    @property
    def support(self) -> Any:
        return constraints.dependent(is_discrete=True, event_dim=self.event_dim)

    @property
    def weights(self) -> Array:
        return jnp.exp(self.log_weights)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        picks = pick_indices(key, self.log_weights, math.prod(sample_shape))
        return measures.take_atoms(self.atoms, picks, sample_shape)

    def log_prob(self, value: ArrayLike) -> Array:
        is_equal = self.atoms == jnp.expand_dims(jnp.asarray(value), -1 - self.event_dim)
        return logsumexp(
            jnp.where(is_equal.all(tuple(range(-self.event_dim, 0))), self.log_weights, -jnp.inf),
            -1,
        )

    def cdf(self, value: ArrayLike) -> Array:
        if self.event_shape:
            raise ValueError(f"cdf needs scalar atoms, got event shape {self.event_shape}")
        return measures.atomic_cdf(self.atoms, self.weights, value)

    @property
    def mean(self) -> Array:
        weights = jnp.expand_dims(self.weights, range(-self.event_dim, 0))
        return (weights * self.atoms).sum(-1 - self.event_dim)


class _Copies(Distribution):
    """Independent draws of `base` along a new first event axis, after the base's batch axes."""

    pytree_data_fields = ("base",)

    def __init__(self, base: Distribution, count: int) -> None:
        self.base = base
        super().__init__(base.batch_shape, (count, *base.event_shape))

    @property
    def support(self) -> Any:
        # The support's own parameters, such as bounds, have the base's batch shape.
        support = jax.tree.map(
            lambda bound: (
                jnp.expand_dims(bound, -self.event_dim)
                if jnp.ndim(bound) >= self.event_dim
                else bound
            ),
            self.base.support,
        )
        return constraints.independent(support, 1)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        draws = self.base.sample(key, (self.event_shape[0], *sample_shape))
        return jnp.moveaxis(draws, 0, -self.event_dim)

    def log_prob(self, value: Array) -> Array:
        return jax.vmap(self.base.log_prob, in_axes=value.ndim - self.event_dim)(value).sum(0)


def random_measure(
    name: str,
    base: Distribution,
    concentration: ArrayLike,
    discount: ArrayLike = 0.0,
    *,
    truncation: int,
) -> DiscreteMeasure:
    """Inside a NumPyro model, a truncated draw of the process that NUTS and SVI can sample.

    It adds the sites `name_logits` [..., T - 1] and `name_atoms` [..., T, *event].
    """
    shape = measures.batch_shape_of(PitmanYor.fixed(concentration, discount), base)
    sticks = LogitSticks(concentration, discount, truncation=truncation).expand(shape)
    logits = numpyro.sample(f"{name}_logits", sticks)
    atoms = numpyro.sample(f"{name}_atoms", _Copies(base.expand(shape), truncation))
    return DiscreteMeasure(
        atoms, log_weights=LogitSticks.to_log_weights(logits), event_dim=base.event_dim
    )


class MarginalMixture(Distribution):
    """A mixture with the labels summed out, over the last batch axis of `components`.

    Unlike NumPyro's own it keeps weights of 0 at 0, and takes components whose support depends on
    their parameters, such as binomials.
    """

    pytree_data_fields = ("components", "log_weights")

    def __init__(
        self,
        components: Distribution,
        weights: ArrayLike | None = None,
        *,
        log_weights: ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.components, self.log_weights = components, _as_log_weights(weights, log_weights)
        if not isinstance(components, Distribution):
            raise TypeError(f"components must be a NumPyro distribution, got {components!r}")
        if components.batch_shape[-1:] != self.log_weights.shape[-1:]:
            raise ValueError(
                f"components must have a last batch axis of {self.log_weights.shape[-1]}, one for "
                f"each weight, got batch shape {components.batch_shape}"
            )
        shape = jnp.broadcast_shapes(components.batch_shape, self.log_weights.shape)
        super().__init__(shape[:-1], components.event_shape, validate_args=validate_args)

    @property
    def support(self) -> Any:
        shared = self.components.support
        if not any(map(jnp.ndim, jax.tree.leaves(shared))):
            return shared
        return constraints.dependent(is_discrete=shared.is_discrete, event_dim=self.event_dim)

    def _choosing_among(self, atoms: Array) -> DiscreteMeasure:
        return DiscreteMeasure(atoms, log_weights=self.log_weights, event_dim=self.event_dim)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        components_key, labels_key = jax.random.split(key)
        components = self.components.expand(self.batch_shape + self.log_weights.shape[-1:])
        return self._choosing_among(components.sample(components_key, sample_shape)).sample(
            labels_key
        )

    def component_log_probs(self, value: ArrayLike) -> Array:
        """log p(value, label) [..., T]."""
        value = jnp.expand_dims(jnp.asarray(value), -1 - self.event_dim)
        support = self.components.support
        is_covered = support(value)
        # Outside its support a component's formula can give any number, or a NaN gradient.
        keeps = jnp.expand_dims(is_covered, range(-self.event_dim, 0))
        log_probs = self.components.log_prob(
            jnp.where(keeps, value, support.feasible_like(keeps * value))
        )
        return jnp.where(is_covered, self.log_weights + log_probs, -jnp.inf)

    def log_prob(self, value: ArrayLike) -> Array:
        return logsumexp(self.component_log_probs(value), -1)

    @property
    def mean(self) -> Array:
        return self._choosing_among(self.components.mean).mean
