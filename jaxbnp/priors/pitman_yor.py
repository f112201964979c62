"""The Pitman-Yor process, and the Dirichlet process as its case with no discount."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbnp.numerics.random import log_gamma
from jaxbnp.numerics.special import log_rising
from jaxbnp.parameters import as_real, require
from jaxbnp.priors.base import Prior, Weights
from jaxbnp.priors.sticks import break_sticks, stick_shapes


class TwoParameterPrior(Prior):
    """The formulas in a concentration a and a discount d that both processes share."""

    concentration: Any = 1.0
    discount: ClassVar[Any] = 0.0

    def needs_float64(self) -> bool:
        # The weights of a second cluster and of a lone row are differences, and must keep digits.
        concentration, discount = float(self.concentration), float(self.discount)
        second_weight = concentration + discount
        return discount > 1 - 1e-4 or not max(1e-4 * discount, 1e-20) < second_weight < 1e20

    def occupied_weight(self, sizes: Array) -> Array:
        return jnp.where(sizes > 0, sizes - self.discount, 0)

    def new_weight(self, num_clusters: Array, num_rows: int) -> Array:
        # The first row opens a cluster whatever the sign of the concentration.
        return jnp.where(num_clusters > 0, self.concentration + num_clusters * self.discount, 1)

    def log_eppf(self, sizes: ArrayLike) -> Array:
        """log of prod_{i=1..K-1} (a + i d) / (a + 1)_{n-1} * prod_k (1 - d)_{n_k - 1}."""
        sizes = jnp.asarray(sizes, float)
        concentration = jnp.asarray(self.concentration, float)
        discount = jnp.asarray(self.discount, float)[..., None]
        earlier = jnp.arange(1, sizes.shape[-1])
        is_opened = earlier < (sizes > 0).sum(-1, keepdims=True)
        openings = jnp.where(is_opened, concentration[..., None] + earlier * discount, 1)
        return (
            jnp.log(openings).sum(-1)
            + log_rising(1 - discount, jnp.maximum(sizes - 1, 0)).sum(-1)
            - log_rising(concentration + 1, jnp.maximum(sizes.sum(-1) - 1, 0))
        )

    def sample_weights(self, key: Array, sizes: Array, num_fresh: int) -> Weights:
        """Gamma(n_k - d) for each cluster, and sticks broken off a remainder Gamma(a + K d)."""
        rest = self.concentration + (sizes > 0).sum() * self.discount
        sticks = stick_shapes(rest, self.discount, num_fresh)
        # One rejection loop serves all; the slots come last so that their number moves no draw.
        shapes = jnp.concatenate([rest[None], sticks.ravel(), self.occupied_weight(sizes)])
        log_rest, log_pairs, log_occupied = jnp.split(log_gamma(key, shapes), [1, 1 + sticks.size])
        log_fresh, log_remainders = break_sticks(log_pairs[::2] - log_pairs[1::2])
        return Weights(log_occupied, log_rest + log_fresh, log_rest + log_remainders)


class PitmanYor(TwoParameterPrior):
    """Pitman-Yor process: sticks v_j ~ Beta(1 - discount, concentration + j discount).

    Needs 0 <= discount < 1 and concentration > -discount.
    """

    discount: Any = 0.0  # type: ignore[misc]

    def __post_init__(self) -> None:
        concentration = as_real("concentration", self.concentration)
        discount = as_real("discount", self.discount)
        require("discount", discount, lambda d: (d >= 0) & (d < 1), "at least 0 and below 1")
        require("concentration", concentration, lambda a, d: a > -d, "above -discount", discount)
        vars(self).update(concentration=concentration, discount=discount)


class DirichletProcess(TwoParameterPrior):
    """Dirichlet process: sticks v_j ~ Beta(1, concentration), with concentration > 0."""

    def __post_init__(self) -> None:
        concentration = as_real("concentration", self.concentration)
        require("concentration", concentration, lambda a: a > 0, "positive")
        vars(self).update(concentration=concentration)

    def standardize(self) -> PitmanYor:
        return PitmanYor(self.concentration, 0.0)
