"""The Pitman-Yor process, and the Dirichlet process as its case with no discount."""

import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbnp.numerics.random import log_gamma
from jaxbnp.numerics.special import log_rising
from jaxbnp.parameters import as_count, as_real, is_traced, require
from jaxbnp.priors import cluster_counts
from jaxbnp.priors.base import Prior, Weights
from jaxbnp.priors.sticks import break_sticks, stick_shapes


@jax.jit
def _log_eppf(concentration: Array, discount: Array, sizes: Array) -> Array:
    sizes, position = sizes.astype(float), jnp.arange(sizes.shape[-1])
    is_opened = (position > 0) & (position < (sizes > 0).sum(-1, keepdims=True))
    openings = jnp.where(is_opened, concentration[..., None] + position * discount[..., None], 1)
    others = jnp.where(position == sizes.argmax(-1, keepdims=True), 0, sizes)
    largest, rest = jnp.maximum(sizes.max(-1), 1), others.sum(-1)
    # (1 - d)_{m-1} / (a + 1)_{n-1} for the largest size m. Its four gamma functions are paired so
    # that the nearest cancel: taken as written, both terms are of order n log n.
    gap, num_joined = concentration + discount, largest - 1
    shorter = jnp.where(gap < num_joined, gap, num_joined)
    longer = jnp.where(gap < num_joined, num_joined, gap)
    log_ratio = log_rising(1 - discount, shorter) - log_rising(
        1 - discount + longer, shorter + rest
    )
    log_others = log_rising(1 - discount[..., None], jnp.maximum(others - 1, 0))
    # Traced parameters have not been checked.
    is_valid = (gap > 0) & (discount >= 0) & (discount < 1)
    return jnp.where(is_valid, jnp.log(openings).sum(-1) + log_others.sum(-1) + log_ratio, jnp.nan)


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

    def new_weight(self, num_clusters: Array) -> Array:
        # The first row opens a cluster whatever the sign of the concentration.
        return jnp.where(num_clusters > 0, self.concentration + num_clusters * self.discount, 1)

    def log_eppf(self, sizes: ArrayLike) -> Array:
        """log of prod_{i=1..K-1} (a + i d) / (a + 1)_{n-1} * prod_k (1 - d)_{n_k - 1}."""
        sizes = as_real("sizes", sizes)
        require("sizes", sizes, lambda size: (size >= 0) & (size % 1 == 0), "whole numbers from 0")
        return _log_eppf(self.concentration, self.discount, jnp.atleast_1d(sizes))

    def expected_clusters(self, n: int) -> Any:
        return cluster_counts.moments(self.concentration, self.discount, as_count("n", n))[0]

    def num_clusters_variance(self, n: int) -> Any:
        """The variance of the number of clusters among `n` rows."""
        return cluster_counts.moments(self.concentration, self.discount, as_count("n", n))[1]

    def num_clusters_pmf(self, n: int) -> np.ndarray:
        if is_traced(self):
            raise TypeError(
                "num_clusters_pmf needs known parameters; pass arrays of them, not vmap"
            )
        pmf = functools.partial(cluster_counts.pmf, num_rows=as_count("n", n))
        return np.vectorize(pmf, [float], signature="(),()->(k)")(self.concentration, self.discount)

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
