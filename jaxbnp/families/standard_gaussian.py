"""The Gaussian family's formulas, in coordinates where the base has mean 0 and scale I."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbnp.families.base import ConjugateFamily
from jaxbnp.numerics import linalg
from jaxbnp.numerics.random import log_gamma
from jaxbnp.numerics.rows import Members
from jaxbnp.numerics.scatter import cluster_scatter
from jaxbnp.numerics.special import log_rising, quick_log1p
from jaxbnp.numerics.whitening import DenseWhitening, Whitening, whitening

# Up to here a written-out likelihood beats matrix products, and still compiles quickly.
_MAX_UNROLLED_LIKELIHOOD = 16
# Rounding may move a row by this share of the width of the narrowest possible cluster.
_MAX_ROUNDING = 2.0**-6
# A lone far row only has to keep its squared distances finite.
_MAX_LONE_DISTANCE: dict[Any, float] = {np.float32: 1e12, np.float64: 1e100}


class GaussianClusters(NamedTuple):
    size: Array
    posterior: Whitening  # of the posterior's mean and scale matrix
    log_normalizer: Array  # of the Student-t predictive
    log_member_normalizer: Array  # the same with the constants of one row fewer
    least_ratio: Array  # the smallest ratio of determinants that a removal can be trusted with


class GaussianParameters(NamedTuple):
    """`whitener @ (x - center) - shift` is standard normal; the mean itself would be rounded."""

    center: Array  # [d, components]
    whitener: Array  # [d, d, components], lower triangular
    shift: Array  # [d, components]
    log_normalizer: Array  # [components]


def _least_ratio(like: Array) -> float:
    """A removal may cost half the digits."""
    return math.sqrt(jnp.finfo(like.dtype).eps)


class StandardGaussian(ConjugateFamily):
    """cov ~ InverseWishart(df, I), mu ~ Normal(0, cov / kappa), x ~ Normal(mu, cov).

    Given m rows with mean y and scatter S the posterior has kappa + m, df + m, the mean
    m y / (kappa + m) and the scale I + S + y y' kappa m / (kappa + m).
    """

    kappa: Any
    df: Any

    def needs_float64(self, data: Any) -> bool:
        spare_df = self.df - (data.shape[1] - 1)
        is_extreme = not (1e-20 < self.kappa < 1e20 and 1e-4 * self.df < spare_df < 1e5)
        distances = np.abs(data).max(axis=1)
        rows = np.argpartition(distances, max(len(data) - 2, 0))[-2:]
        *second, farthest = distances[rows]
        # Two far rows can share a cluster, whose width may be as small as 1 / sqrt(df + n).
        reach = max(second, default=0) * math.sqrt(self.df + len(data))
        for dtype, lone_limit in _MAX_LONE_DISTANCE.items():
            if reach * float(np.finfo(dtype).eps) <= _MAX_ROUNDING and farthest <= lone_limit:
                return dtype is np.float64 or is_extreme
        raise ValueError(
            f"row {rows[-1]} lies {farthest:.3g} units of the family's scale from its mean, "
            "too far for float64. Look for placeholder values, or transform the data."
        )

    def _log_normalizer(self, size: Array, posterior: Whitening) -> Array:
        dimension, size = len(posterior.center), jnp.maximum(size, 0)
        return (
            posterior.log_determinant()
            + log_rising((self.df - (dimension - 1) + size) / 2, dimension / 2)
            - dimension / 2 * jnp.log(math.pi * (1 + 1 / (self.kappa + size)))
        )

    def _clusters(self, size: Array, posterior: Whitening) -> GaussianClusters:
        normalizer, member_normalizer = self._log_normalizer(jnp.stack([size, size - 1]), posterior)
        least_ratio = jnp.full_like(size, _least_ratio(size))
        return GaussianClusters(size, posterior, normalizer, member_normalizer, least_ratio)

    def empty(self, x: Array) -> GaussianClusters:
        zeros = jnp.zeros_like(x)
        identity = zeros + linalg.with_batch_axes(jnp.eye(len(x)), x.ndim - 1)
        return self._clusters(zeros[0], whitening(zeros, identity))

    def summarize(self, members: Members) -> GaussianClusters:
        size, mean, whitener = cluster_scatter(members, jnp.ones(members.tiles.values.shape[-1]))
        kappa = self.kappa + size
        # The base mean enters as an update, which stays accurate however far away it is.
        posterior, _ = whitening(jnp.zeros_like(mean), whitener).update(
            mean, self.kappa * size / kappa, size / kappa
        )
        return self._clusters(size, posterior)

    def _move(self, clusters: GaussianClusters, x: Array, sign: int) -> GaussianClusters:
        size = clusters.size + sign
        step = sign / (self.kappa + size)
        posterior, ratio = clusters.posterior.update(x, (self.kappa + clusters.size) * step, step)
        # One of the two normalizers follows from the old cluster's other one.
        if sign > 0:
            normalizer = self._log_normalizer(size, posterior)
            member_normalizer = clusters.log_normalizer - jnp.log(ratio) / 2
        else:
            normalizer = clusters.log_member_normalizer - jnp.log(ratio) / 2
            member_normalizer = self._log_normalizer(size - 1, posterior)
        # Rounding errors grow as the scale shrinks, in one removal or over several.
        shrinkage = jnp.square(posterior.least_diagonal() / clusters.posterior.least_diagonal())
        least_ratio = jnp.clip(clusters.least_ratio * shrinkage, _least_ratio(size), 1)
        return GaussianClusters(size, posterior, normalizer, member_normalizer, least_ratio)

    def add(self, clusters: GaussianClusters, x: Array) -> GaussianClusters:
        return self._move(clusters, x, 1)

    def remove(self, clusters: GaussianClusters, x: Array) -> GaussianClusters:
        return self._move(clusters, x, -1)

    def log_predictive(
        self, clusters: GaussianClusters, x: Array, is_member: ArrayLike = False
    ) -> Array:
        size, posterior = clusters.size, clusters.posterior
        sign = jnp.where(is_member, -1.0, 1.0)
        # Adding x, or taking it out, multiplies the scale's determinant by 1 + change.
        change = (
            sign * posterior.squared_norm(x) * ((self.kappa + size) / (self.kappa + (size + sign)))
        )
        normalizer = jnp.where(is_member, clusters.log_member_normalizer, clusters.log_normalizer)
        result = normalizer - sign * (self.df + size + sign) / 2 * quick_log1p(change)
        return jnp.where(1 + change < clusters.least_ratio, jnp.nan, result)

    def log_marginal(self, clusters: GaussianClusters) -> Array:
        size, dimension = clusters.size, len(clusters.posterior.center)
        columns = linalg.with_batch_axes(np.arange(dimension), size.ndim)
        return (
            linalg.total(log_rising((self.df - columns) / 2, size / 2))
            + (self.df + size) * clusters.posterior.log_determinant()
            - dimension / 2 * (size * math.log(math.pi) + jnp.log1p(size / self.kappa))
        )

    def sample_parameters(self, key: Array, clusters: GaussianClusters) -> GaussianParameters:
        """Bartlett's decomposition, ordered so that the precision's root is lower triangular."""
        center, whitener = clusters.posterior.dense()
        dimension = len(center)
        gamma_key, normal_key = jax.random.split(key)
        row = jnp.arange(dimension)[:, None]
        degrees = self.df - (dimension - 1 - row) + clusters.size
        log_roots = (math.log(2) + log_gamma(gamma_key, degrees / 2)) / 2
        normals = jax.random.normal(normal_key, whitener.shape)
        below = jnp.where(row[:, None] > row, normals, 0)
        bartlett = below + linalg.identity_like(normals) * jnp.exp(log_roots)
        log_determinant = log_roots.sum(0) + clusters.posterior.log_determinant()
        return GaussianParameters(
            center,
            linalg.multiply(bartlett, whitener),
            linalg.diagonal(normals) / jnp.sqrt(self.kappa + clusters.size),
            log_determinant - dimension / 2 * math.log(2 * math.pi),
        )

    def log_likelihood(self, parameters: GaussianParameters, columns: Array) -> Array:
        # Natural parameters would make this one matrix product, but cancel for narrow clusters.
        center, whitener, shift, log_normalizer = (leaf[..., None] for leaf in parameters)
        x = columns[:, None]
        if len(x) <= _MAX_UNROLLED_LIKELIHOOD:
            whitened = DenseWhitening(center, whitener).unrolled().whiten(x)
            distance = linalg.add_all(map(jnp.square, map(jnp.subtract, whitened, shift)))
        else:
            offsets = columns.T - parameters.center.T[:, None]
            images = linalg.einsum("knj,ijk->kni", offsets, parameters.whitener)
            distance = jnp.square(images - parameters.shift.T[:, None]).sum(-1)
        return log_normalizer - distance / 2
