"""Gaussian components with full or diagonal covariance matrices."""

import abc
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxbnp.families import defaults, widths
from jaxbnp.families.base import Family, Standardized
from jaxbnp.families.diagonal_kernel import DiagonalKernel
from jaxbnp.families.gaussian_kernel import GaussianKernel
from jaxbnp.families.product import without_constant_columns
from jaxbnp.hyperpriors import Hyperprior, support_bounds
from jaxbnp.parameters import is_distribution, is_traced, require
from jaxbnp.tables import Table

_DEFAULT_KAPPA = 0.03
_MAX_COLUMNS = 1000


class _NormalWishartFamily(Family):
    mean: Any = None
    kappa: Any = None
    df: Any = None
    scale: Any = None

    def __post_init__(self) -> None:
        is_learned = is_distribution(self.scale)
        defaults.check_parameters(self, ("kappa", "df", "scale"), ("scale",) if is_learned else ())
        if is_learned:
            lower, _ = support_bounds("scale", self.scale)
            require("the scale's lower bound", lower, lambda low: low >= 0, "at least 0")

    @abc.abstractmethod
    def _check(self, num_columns: int) -> int:
        """Check the shapes, and give the dimension of one covariance matrix."""

    @property
    def sets_constants_aside(self) -> bool:
        return self.scale is None and not any(map(np.ndim, (self.mean, self.kappa, self.df)))

    def resolve(self, table: Table) -> Family:
        data = table.numbers(type(self).__name__)
        dimension = self._check(data.shape[1])
        if (
            self.sets_constants_aside
            and (without := without_constant_columns(self, table)) is not self
        ):
            return without.resolve(table)
        family = defaults.filled(
            self,
            mean=lambda: defaults.over_rows("median", data),
            kappa=lambda: _DEFAULT_KAPPA,
            df=lambda: 2.0 * dimension + 2,
        )
        wanted = f"above columns - 1 = {dimension - 1}"
        require("df", family.df, lambda df: df > dimension - 1, wanted)

        def scale() -> Any:
            # The inverse Wishart's mean is its scale over df - d - 1.
            count = defaults.namespace(family).maximum(family.df - dimension - 1, 1)
            typical = widths.local_covariance(table, is_diagonal=dimension == 1)
            rounding = widths.rounding_scatter(data)
            return count * typical + (rounding if dimension == 1 else np.diag(rounding))

        return defaults.filled(family, scale=scale)

    def _units(self, num_columns: int) -> tuple[Any, Any]:
        """The root of the scale's diagonal, or of a typical one; and the scale if it is learned."""
        xp = defaults.namespace(self)
        if not is_distribution(self.scale):
            diagonal = xp.diagonal(self.scale) if np.ndim(self.scale) == 2 else self.scale
            require("scale", diagonal, lambda entry: entry > 0, "positive definite")
            return xp.sqrt(diagonal) * xp.ones(num_columns), None
        learned = Hyperprior.wrap(self.scale)
        typical = learned.typical() * xp.ones(num_columns)
        return xp.sqrt(typical), learned.replace(unit=typical)


class Gaussian(_NormalWishartFamily):
    """cov ~ InverseWishart(df, scale), mu ~ Normal(mean, cov / kappa), x ~ Normal(mu, cov).

    All are in the data's units. Missing values are imputed within the sampler. For d columns:

    Attributes:
        mean: a number or [d]. By default each column's median.
        kappa: positive. By default 0.03.
        df: above d - 1. By default 2 d + 2.
        scale: a multiple of I, a diagonal [d], or a positive definite matrix [d, d]. The first two
            may be NumPyro distributions, and are then learned. By default a cluster is expected to
            have the covariance of the data's neighbourhoods, and constant columns are set aside.
    """

    def _check(self, num_columns: int) -> int:
        if num_columns > _MAX_COLUMNS:
            raise ValueError(
                f"Gaussian takes up to {_MAX_COLUMNS:,} columns, but the data has {num_columns:,}. "
                "Use DiagonalGaussian, or transpose the data if those are its rows."
            )
        defaults.check_shapes(self, num_columns, {"mean": 1, "kappa": 0, "df": 0, "scale": 2})
        return num_columns

    def standardize(self, table: Table) -> Standardized:
        data, xp = table.numbers("Gaussian"), defaults.namespace(self, table.values)
        centered, is_imputed = data - self.mean, None
        if not is_traced(data) and (is_missing := np.isnan(data)).any():
            guesses = defaults.over_rows("median", centered)
            centered, is_imputed = xp.where(is_missing, guesses, centered), is_missing
        units, scale = self._units(data.shape[1])
        correlation = whitener = np.eye(len(units))
        if not is_distribution(self.scale) and np.ndim(self.scale) == 2:
            # The columns are only rescaled: whitening would mix observed ones with missing ones.
            correlation = self.scale / units / units[:, None]
            whitener = xp.tril(xp.linalg.inv(_cholesky(correlation)))
        kernel = GaussianKernel(self.kappa, self.df, scale, correlation, whitener)
        return Standardized(
            kernel, centered / units, defaults.log_jacobians(data, units), is_imputed
        )

    def components(self, kernel: GaussianKernel, parameters: Any) -> dict[str, Any]:
        center, whitener, shift = (np.moveaxis(leaf, -1, 0) for leaf in parameters[:3])
        roots, size = np.linalg.inv(whitener), center.shape[1]
        means = center + np.einsum("mij,mj->mi", roots, shift)
        units, _ = self._units(size)
        roots = units[:, None] * roots
        return {"mean": self.mean + units * means, "covariance": roots @ roots.mT, "root": roots}

    def entries(self, components: dict[str, Any], table: Table) -> dict[tuple[str, Any], Any]:
        covariance = components["covariance"]
        sd = np.sqrt(np.einsum("mii->mi", covariance))
        return super().entries({"mean": components["mean"], "sd": sd}, table) | {
            ("correlation", (table.names[i], table.names[j])): covariance[:, i, j]
            / sd[:, i]
            / sd[:, j]
            for i, j in zip(*np.triu_indices(len(table.names), 1), strict=True)
        }

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        normals = rng.normal(size=components["mean"].shape)
        return components["mean"] + np.einsum("mij,mj->mi", components["root"], normals)


class DiagonalGaussian(_NormalWishartFamily):
    """The one-dimensional `Gaussian` in each column. Missing values are integrated out.

    Each parameter is a number or [d], with the defaults of `Gaussian` for one column. The variance
    is InverseGamma(df / 2, scale / 2), and `scale` may be a NumPyro distribution.
    """

    def _check(self, num_columns: int) -> int:
        defaults.check_shapes(self, num_columns, dict.fromkeys(vars(self), 1))
        return 1

    def standardize(self, table: Table) -> Standardized:
        data = table.numbers("DiagonalGaussian")
        units, scale = self._units(data.shape[1])
        ones = np.ones(data.shape[1])
        kernel = DiagonalKernel(self.kappa * ones, self.df * ones, scale)
        return Standardized(kernel, (data - self.mean) / units, defaults.log_jacobians(data, units))

    def components(self, kernel: DiagonalKernel, parameters: Any) -> dict[str, Any]:
        center, whitener, shift = (leaf.T for leaf in parameters[:3])
        units, _ = self._units(center.shape[1])
        return {"mean": self.mean + units * (center + shift / whitener), "sd": units / whitener}

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        return rng.normal(components["mean"], components["sd"])


def _cholesky(scale: Any) -> Any:
    if is_traced(scale):
        return jnp.linalg.cholesky(scale)
    if (np.abs(scale - scale.T) > 1e-5).any():
        raise ValueError("scale must be a symmetric matrix")
    try:
        return np.linalg.cholesky(scale)
    except np.linalg.LinAlgError:
        raise ValueError("scale must be a positive definite matrix") from None
