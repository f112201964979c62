"""The diagonal Gaussian family's formulas: the one-dimensional Gaussian's, in each column."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbnp.families.columns import ColumnKernel, column_moments
from jaxbnp.families.gaussian_kernel import (
    GaussianClusters,
    GaussianKernel,
    GaussianParameters,
    check_scale,
    needs_float64,
)
from jaxbnp.numerics.rows import Members


class DiagonalKernel(ColumnKernel):
    """Fields are [d]. The base has mean 0, and scale 1 unless that is learned."""

    kappa: Any
    df: Any
    scale: Any = None

    @property
    def _column(self) -> GaussianKernel:
        return GaussianKernel(self.kappa, self.df, None if self.scale is None else self.scale[None])

    def needs_float64(self, data: Any) -> bool:
        return needs_float64(self.kappa, self.df, 1, data)

    def num_statistics(self, num_columns: int) -> int:
        return 6 * num_columns

    def column_empty(self, x: Array) -> GaussianClusters:
        return self._column.empty(x[None])

    def column_sums(self, members: Members) -> GaussianClusters:
        def from_moments(kernel: DiagonalKernel, count: Array, mean: Array, squares: Array) -> Any:
            whitener = lax.rsqrt(squares + (1 if kernel.scale is None else kernel.scale))
            return kernel._column.from_moments(count, mean[None], whitener[None, None])

        return jax.vmap(from_moments)(self, *column_moments(members))

    def column_update(self, sums: GaussianClusters, x: Array, sign: Any) -> GaussianClusters:
        return (self._column.add if sign > 0 else self._column.remove)(sums, x[None])

    def column_predictive(self, sums: GaussianClusters, x: Array, is_member: ArrayLike) -> Array:
        return self._column.log_predictive(sums, x[None], is_member)

    def column_marginal(self, sums: GaussianClusters) -> Array:
        return self._column.log_marginal(sums)

    def column_parameters(self, key: Array, sums: GaussianClusters) -> GaussianParameters:
        """Without the leading axes of one dimension, so that all are [d, components]."""
        center, whitener, shift, log_normalizer = self._column.sample_parameters(key, sums)
        return GaussianParameters(center[0], whitener[0, 0], shift[0], log_normalizer)

    def column_likelihood(self, parameters: GaussianParameters, x: Array) -> Array:
        center, whitener, shift, log_normalizer = parameters
        return log_normalizer - jnp.square(whitener * (x - center) - shift) / 2

    def learned_likelihoods(
        self, parameters: GaussianParameters, is_occupied: Array
    ) -> dict[str, Callable[[Array], Array]]:
        single = parameters._replace(whitener=parameters.whitener[None])
        return GaussianKernel(self.kappa, self.df).learned_likelihoods(single, is_occupied)

    def check_learned(self, values: dict[str, Any], reaches: Any) -> None:
        check_scale(values, reaches)
