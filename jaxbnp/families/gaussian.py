"""Gaussian components with full or diagonal covariance matrices."""

import abc
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxbnp.families import defaults
from jaxbnp.families.base import Family, Standardized
from jaxbnp.families.diagonal_kernel import DiagonalKernel
from jaxbnp.families.gaussian_kernel import GaussianKernel
from jaxbnp.families.product import without_constant_columns
from jaxbnp.hyperpriors import Hyperprior, support_bounds
from jaxbnp.parameters import is_distribution, is_traced, require
from jaxbnp.tables import Table

_DEFAULT_KAPPA = 0.1
# By default a cluster's expected variance is this share of the column's.
VARIANCE_SHARE = 0.25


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

    def resolve(self, table: Table) -> Family:
        data = table.numbers(type(self).__name__)
        dimension = self._check(data.shape[1])
        if self.scale is None and self.mean is None and not np.ndim(self.kappa) + np.ndim(self.df):
            if (without := without_constant_columns(self, table)) is not self:
                return without.resolve(table)
        family = defaults.filled(
            self,
            mean=lambda: defaults.over_rows("median", data),
            kappa=lambda: _DEFAULT_KAPPA,
            df=lambda: dimension + 2.0,
        )
        wanted = f"above columns - 1 = {dimension - 1}"
        require("df", family.df, lambda df: df > dimension - 1, wanted)
        share = defaults.namespace(family).maximum(family.df - dimension - 1, 1) * VARIANCE_SHARE
        return defaults.filled(family, scale=lambda: share * _variances(table))

    def _units(self, num_columns: int) -> tuple[Any, Any]:
        """The root of a diagonal scale, or of a typical one, and the kernel's scale in its terms."""
        xp = defaults.namespace(self)
        if not is_distribution(self.scale):
            return xp.sqrt(self.scale) * xp.ones(num_columns), None
        learned = Hyperprior.wrap(self.scale)
        typical = learned.typical() * xp.ones(num_columns)
        return xp.sqrt(typical), learned.replace(unit=typical)


class Gaussian(_NormalWishartFamily):
    """cov ~ InverseWishart(df, scale), mu ~ Normal(mean, cov / kappa), x ~ Normal(mu, cov).

    All are in the data's units. Missing values are imputed within the sampler. For d columns:

    Attributes:
        mean: a number or [d]. By default each column's median.
        kappa: positive. By default 0.1.
        df: above d - 1. By default d + 2.
        scale: a multiple of I, a diagonal [d], or a positive definite matrix [d, d]. The first two
            may be NumPyro distributions, and are then learned. By default diagonal, with
            max(df - d - 1, 1) / 4 times each column's variance, far outliers aside.
    """

    def _check(self, num_columns: int) -> int:
        defaults.check_shapes(self, num_columns, {"mean": 1, "kappa": 0, "df": 0, "scale": 2})
        return num_columns

    def standardize(self, table: Table) -> Standardized:
        data, xp = table.numbers("Gaussian"), defaults.namespace(self, table.values)
        centered, is_imputed = data - self.mean, None
        if not is_traced(data) and (is_missing := np.isnan(data)).any():
            guesses = defaults.over_rows("median", centered)
            centered, is_imputed = xp.where(is_missing, guesses, centered), is_missing
        kernel = GaussianKernel(self.kappa, self.df)
        if is_distribution(self.scale) or np.ndim(self.scale) < 2:
            units, scale = self._units(data.shape[1])
            kernel, standard = kernel.replace(scale=scale), centered / units
        elif is_imputed is None:
            root = _cholesky(self.scale)
            units, standard = xp.diagonal(root), xp.linalg.solve(root, centered.T).T
        else:
            # Whitening would mix observed columns with missing ones.
            units = xp.linalg.norm(_cholesky(self.scale), axis=1)
            correlation = self.scale / xp.outer(units, units)
            kernel, standard = kernel.replace(correlation=correlation), centered / units
        return Standardized(kernel, standard, defaults.log_jacobians(data, units), is_imputed)

    def components(self, kernel: GaussianKernel, parameters: Any) -> dict[str, Any]:
        center, whitener, shift = (np.moveaxis(leaf, -1, 0) for leaf in parameters[:3])
        roots, size = np.linalg.inv(whitener), center.shape[1]
        means = center + np.einsum("mij,mj->mi", roots, shift)
        if kernel.correlation is None:
            units = self._units(size)[0]
        else:
            units = np.sqrt(np.diagonal(self.scale))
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


def _variances(table: Table) -> Any:
    spreads = defaults.spread(table.values)
    if not is_traced(spreads) and (is_extreme := np.abs(np.log10(spreads)) > 150).any():
        name = table.names[is_extreme.argmax()]
        raise ValueError(f"the variance of column {name!r} is out of float64's range; rescale it")
    return spreads**2


def _cholesky(scale: Any) -> Any:
    if is_traced(scale):
        return jnp.linalg.cholesky(scale)
    units = np.sqrt(np.abs(np.diagonal(scale)))
    if (np.abs(scale - scale.T) > 1e-5 * np.outer(units, units)).any():
        raise ValueError("scale must be a symmetric matrix")
    try:
        return np.linalg.cholesky(scale)
    except np.linalg.LinAlgError:
        raise ValueError("scale must be a positive definite matrix") from None
