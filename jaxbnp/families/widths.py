"""How wide a cluster is likely to be, judged from the data before any sampling."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxbnp.families import defaults
from jaxbnp.parameters import is_traced
from jaxbnp.tables import Table

_MAX_ROWS = 1000
# A neighbourhood's weights fall to 0 at this quantile of the distances from its centre.
_NEIGHBOUR_SHARE = 0.35
_SHRINKAGE = 0.05
# Values this many standard deviations out are replaced, and no column may be narrower than this.
_MAX_DEVIATION, _MIN_VARIANCE = 30, 1e-3


def _sample(data: Any, spreads: Any) -> Any:
    """Some standardized rows, with other values of a column in the place of gaps and far outliers.

    The median in their place would be a spike. Evenly spaced rows would miss a periodic pattern.
    """
    rng, center = np.random.default_rng(0), defaults.over_rows("median", data)
    rows = (
        data[rng.choice(len(data), min(len(data), _MAX_ROWS), replace=False)] - center
    ) / spreads
    is_usable = abs(rows) < _MAX_DEVIATION
    if is_traced(rows):
        return jnp.where(is_usable, rows, 0)
    for column, usable in zip(rows.T, is_usable.T, strict=True):
        column[~usable] = rng.choice(column[usable], np.sum(~usable)) if usable.any() else 0
    return rows


def local_covariance(table: Table, *, is_diagonal: bool) -> Any:
    """The mean covariance [d, d], or variance [d], of the rows near a row.

    Unlike the whole covariance it leaves out most of what lies between clusters, and unlike a
    diagonal it keeps the correlations within them.
    """
    data, xp = table.values, defaults.namespace(table.values)
    spreads = defaults.spread(data)
    if xp is np and (is_extreme := np.abs(np.log10(spreads)) > 150).any():
        name = table.names[is_extreme.argmax()]
        raise ValueError(f"the variance of column {name!r} is out of float64's range; rescale it")
    rows = _sample(data, spreads)
    norms = (rows * rows).sum(1)
    distances = norms[:, None] + norms - 2 * rows @ rows.T
    # Smooth weights, so that rounding cannot decide among tied neighbours.
    reaches = xp.quantile(distances, _NEIGHBOUR_SHARE, axis=1, keepdims=True) + _MIN_VARIANCE
    weights = xp.maximum(1 - distances / reaches, 0)
    weights /= weights.sum(1, keepdims=True)
    weighted, means = weights.mean(0)[:, None] * rows, weights @ rows
    variances = (weighted * rows).sum(0) - (means * means).mean(0) + _MIN_VARIANCE
    # In few dimensions a neighbourhood is a small part even of one Gaussian. This brings its
    # variance up to about half of that Gaussian's.
    units = spreads * (1 + 16 / len(spreads) ** 3) ** 0.5
    if is_diagonal:
        return variances * units**2
    covariance = weighted.T @ rows - means.T @ means / len(rows)
    off_diagonal = (1 - _SHRINKAGE) * (covariance + covariance.T) / 2
    return xp.where(np.eye(len(spreads)), variances, off_diagonal) * xp.outer(units, units)


def rounding_scatter(data: Any) -> Any:
    """For each column, the sum of squares that rounding hides in its commonest value.

    That is m h^2 / 12 for m rows on a grid of spacing h. With so much in the base's scale, a
    cluster gains nothing by shrinking onto tied rows.
    """
    if is_traced(data):
        return np.zeros(data.shape[1])

    def of_column(column: np.ndarray) -> float:
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        if len(values) < 2:
            return 0.0
        return (counts.max() - 1) * np.quantile(np.diff(values), 0.5, method="lower") ** 2 / 12

    return np.array([of_column(column) for column in data.T])
