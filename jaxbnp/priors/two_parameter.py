"""The formulas in a concentration a and a discount d, which all the priors are made of."""

import abc
import functools
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy.special import logsumexp

from jaxbnp import hyperpriors
from jaxbnp.hyperpriors import Hyperprior
from jaxbnp.numerics.backend import on_host
from jaxbnp.numerics.random import log_gamma
from jaxbnp.numerics.special import log_rising
from jaxbnp.parameters import as_count, as_real, is_distribution, is_traced, require
from jaxbnp.priors import cluster_counts, quadrature
from jaxbnp.priors.base import Prior, SeatingRule, Weights
from jaxbnp.priors.sticks import break_sticks


def as_sizes(sizes: ArrayLike) -> Any:
    sizes = as_real("sizes", sizes)
    require("sizes", sizes, lambda size: (size >= 0) & (size % 1 == 0), "whole numbers from 0")
    return sizes if np.ndim(sizes) else np.reshape(sizes, 1)


@jax.jit
def _log_eppf(prior: "TwoParameterPrior", sizes: Array) -> Array:
    concentration, discount = jnp.asarray(prior.concentration), jnp.asarray(prior.discount)
    sizes, position = sizes.astype(float), jnp.arange(sizes.shape[-1])
    is_opened = (position > 0) & (position < (sizes > 0).sum(-1, keepdims=True))
    masses = jax.tree.map(lambda leaf: jnp.asarray(leaf)[..., None], prior).unoccupied_mass(
        position
    )
    # This is an argmax, which `in_float64` does not allow.
    first_largest = jnp.where(sizes == sizes.max(-1, keepdims=True), position, len(position)).min(
        -1
    )
    others = jnp.where(position == first_largest[..., None], 0, sizes)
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
    log_openings = jnp.log(jnp.where(is_opened, masses, 1))
    # Traced parameters have not been checked.
    return jnp.where(
        prior.is_valid(), log_openings.sum(-1) + log_others.sum(-1) + log_ratio, jnp.nan
    )


class TwoParameterPrior(Prior, SeatingRule):
    """Each of a and d is a number, or a NumPyro distribution that it is learned under."""

    concentration: Any = 1.0
    discount: ClassVar[Any] = 0.0

    @abc.abstractmethod
    def is_valid(self) -> Any:
        """Whether the parameters, which may be traced, are in range."""

    def unoccupied_mass(self, num_clusters: Any) -> Any:
        """a + K d."""
        return self.concentration + num_clusters * self.discount

    def standardize(self, num_rows: int, num_slots: int) -> SeatingRule:
        self._require_scalars()
        return self._with_hyperpriors()

    def _require_scalars(self) -> None:
        for name, value in vars(self).items():
            if shape := (value.batch_shape if is_distribution(value) else np.shape(value)):
                raise ValueError(f"{name} must be one number, got shape {shape}")

    def _with_hyperpriors(self) -> "TwoParameterPrior":
        return self.replace(**{name: Hyperprior.wrap(value) for name, value in vars(self).items()})

    def occupied_weight(self, sizes: Array) -> Array:
        return jnp.where(sizes > 0, sizes - self.discount, 0)

    def new_weight(self, num_clusters: Array) -> Array:
        # The first row opens a cluster whatever the sign of the concentration.
        return jnp.where(num_clusters > 0, self.unoccupied_mass(num_clusters), 1)

    def sample_weights(self, key: Array, sizes: Array, num_fresh: int) -> Weights:
        """Gamma(n_k - d) for each cluster, and sticks broken off a remainder Gamma(a + K d).

        Stick j is Beta(1 - d, a + (K + j) d), for j from 1.
        """
        masses = self.unoccupied_mass((sizes > 0).sum() + jnp.arange(num_fresh + 1))
        sticks = jnp.stack([jnp.full(num_fresh, 1 - self.discount), masses[1:]], axis=-1)
        # One rejection loop serves all; the slots come last so that their number moves no draw.
        shapes = jnp.concatenate([masses[:1], sticks.ravel(), self.occupied_weight(sizes)])
        log_rest, log_pairs, log_occupied = jnp.split(log_gamma(key, shapes), [1, 1 + sticks.size])
        log_fresh, log_remainders = break_sticks(log_pairs[::2] - log_pairs[1::2])
        return Weights(log_occupied, log_rest + log_fresh, log_rest + log_remainders)

    def _learned(self) -> dict[str, Hyperprior]:
        if learned := hyperpriors.find(self._with_hyperpriors()):
            self._require_scalars()
            if is_traced(self):
                raise TypeError(
                    "a learned parameter can only be integrated out if it is not traced"
                )
        return learned

    def _nodes(self) -> cluster_counts.Nodes:
        values, log_weights = quadrature.rule(self._learned())
        nodes = self.replace(**values)
        return cluster_counts.Nodes.of(nodes.concentration, nodes.discount, log_weights)

    def log_eppf(self, sizes: ArrayLike) -> Array:
        """log of prod_{i=1..K-1} (a + i d) / (a + 1)_{n-1} * prod_k (1 - d)_{n_k - 1}.

        Learned parameters are integrated out.
        """
        sizes = as_sizes(sizes)
        if not (learned := self._learned()):
            return _log_eppf(self, sizes)
        if is_traced(sizes):
            raise TypeError("with a learned parameter, log_eppf needs known sizes")

        def integrate(sizes: np.ndarray) -> float:
            def log_likelihood(**values: np.ndarray) -> np.ndarray:
                return on_host(_log_eppf, self.replace(**values), sizes)

            return logsumexp(quadrature.rule(learned, log_likelihood)[1])

        return np.vectorize(integrate, signature="(k)->()")(sizes)

    def _moments(self, n: int) -> tuple[Any, Any]:
        n = as_count("n", n)
        if self._learned():
            return self._nodes().moments(n)
        return cluster_counts.moments(self.concentration, self.discount, n)

    def expected_clusters(self, n: int) -> Any:
        return self._moments(n)[0]

    def num_clusters_variance(self, n: int) -> Any:
        """The variance of the number of clusters among `n` rows."""
        return self._moments(n)[1]

    def num_clusters_pmf(self, n: int) -> np.ndarray:
        if is_traced(self):
            raise TypeError(
                "num_clusters_pmf needs known parameters; pass arrays of them, not vmap"
            )
        n = as_count("n", n)
        if self._learned():
            return self._nodes().pmf(n)
        pmf = functools.partial(cluster_counts.pmf, num_rows=n)
        return np.vectorize(pmf, [float], signature="(),()->(k)")(self.concentration, self.discount)
