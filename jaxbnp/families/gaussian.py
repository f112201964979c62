"""Gaussian components with full covariance matrices."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxbnp.families.base import Family, Standardized
from jaxbnp.families.standard_gaussian import StandardGaussian
from jaxbnp.parameters import as_real, is_traced, require

_DEFAULT_KAPPA = 0.1
# By default a cluster's expected variance is this share of the column's.
_DEFAULT_VARIANCE_SHARE = 0.25
# In upper quartiles of the distance from the median: 58 standard deviations of normal data.
_OUTLIER_DISTANCE = 50


class Gaussian(Family):
    """cov ~ InverseWishart(df, scale), mu ~ Normal(mean, cov / kappa), x ~ Normal(mu, cov).

    All are in the data's units. For d columns:

    Attributes:
        mean: a number or [d]. By default each column's median.
        kappa: positive. By default 0.1.
        df: above d - 1. By default d + 2.
        scale: a multiple of I, a diagonal [d], or a positive definite matrix [d, d]. By default
            diagonal, with max(df - d - 1, 1) / 4 times each column's variance, far outliers aside.
    """

    mean: Any = None
    kappa: Any = None
    df: Any = None
    scale: Any = None

    def __post_init__(self) -> None:
        given = {
            name: as_real(name, value) for name, value in vars(self).items() if value is not None
        }
        vars(self).update(given)
        for name in ("kappa", "df", "scale"):
            if name in given and np.ndim(given[name]) < 2:
                require(name, given[name], lambda value: value > 0, "positive")

    def standardize(self, data: Any) -> Standardized:
        xp = jnp if is_traced(self, data) else np
        num_rows, dimension = data.shape
        self._check_shapes(dimension)
        kappa = _DEFAULT_KAPPA if self.kappa is None else self.kappa
        df = dimension + 2.0 if self.df is None else self.df
        require("df", df, lambda df: df > dimension - 1, f"above columns - 1 = {dimension - 1}")
        centered = data - (_median(data) if self.mean is None else self.mean)
        if np.ndim(self.scale) == 2:
            root = _cholesky(self.scale)
            units, standard = xp.diagonal(root), xp.linalg.solve(root, centered.T).T
        else:
            if self.scale is None:
                variance_share = xp.maximum(df - dimension - 1, 1) * _DEFAULT_VARIANCE_SHARE
                units = xp.sqrt(variance_share) * _spread(data)
            else:
                units = xp.sqrt(self.scale) * xp.ones(dimension)
            standard = centered / units
        return Standardized(StandardGaussian(kappa, df), standard, -num_rows * xp.log(units).sum())

    def _check_shapes(self, dimension: int) -> None:
        for name, max_axes in {"mean": 1, "kappa": 0, "df": 0, "scale": 2}.items():
            allowed = [(dimension,) * count for count in range(max_axes + 1)]
            if (shape := np.shape(getattr(self, name))) not in allowed:
                raise ValueError(
                    f"{name} has shape {shape}, but for data with {dimension} column(s) "
                    f"it must have shape {' or '.join(map(str, allowed))}"
                )


def _median(data: Any) -> Any:
    return data.__array_namespace__().median(data, axis=0)


def _spread(data: Any) -> Any:
    """Each column's standard deviation without its far outliers; 1 for a constant column."""
    xp = data.__array_namespace__()
    offsets = data - _median(data)
    distances = xp.abs(offsets)
    # Ties with the median say nothing of the spread, and may be most of a column.
    num_tied = (distances == 0).sum(axis=0)
    rank = num_tied + 3 * (len(data) - num_tied - 1) // 4
    quartile = xp.take_along_axis(xp.sort(distances, axis=0), rank[None], axis=0)[0]
    # Dividing first keeps the squares in range.
    relative = offsets / xp.where(quartile > 0, quartile, 1)
    is_near = xp.abs(relative) <= _OUTLIER_DISTANCE
    spread = quartile * xp.std(xp.where(is_near, relative, 0), axis=0, where=is_near)
    return xp.where(spread > 0, spread, 1)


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
