"""Checking a family's parameters, and setting those left out from the data's columns."""

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxbnp.parameters import as_real, is_distribution, is_traced, require

# In upper quartiles of the distance from the median: 58 standard deviations of normal data.
_OUTLIER_DISTANCE = 50


def namespace(*values: Any) -> Any:
    """NumPy, which keeps float64 and compiles nothing, unless some value is traced."""
    return jnp if is_traced(*values) else np


def check_parameters(family: Any, positive: tuple[str, ...], skip: tuple[str, ...] = ()) -> None:
    """Turn the family's given parameters into floats or arrays, in place."""
    for name, value in vars(family).items():
        if value is None or name in skip:
            continue
        if is_distribution(value):
            raise TypeError(
                f"{type(family).__name__} cannot learn {name}; give a number. Of the families' "
                "parameters only the scale of Gaussian and DiagonalGaussian takes a distribution."
            )
        value = vars(family)[name] = as_real(name, value)
        if name in positive and np.ndim(value) < 2:
            require(name, value, lambda value: value > 0, "positive")


def check_shapes(family: Any, num_columns: int, max_axes: dict[str, int]) -> None:
    for name, count in max_axes.items():
        value, allowed = getattr(family, name), [(num_columns,) * axes for axes in range(count + 1)]
        if is_distribution(value):
            value, allowed = np.empty(value.shape(), bool), allowed[:2]
        if (shape := np.shape(value)) not in allowed:
            raise ValueError(
                f"{name} has shape {shape}, but for data with {num_columns} column(s) "
                f"it must have shape {' or '.join(map(str, allowed))}"
            )


def filled(family: Any, **defaults: Any) -> Any:
    """`family` with each parameter that is None set by calling its default."""
    return family.replace(
        **{name: make() for name, make in defaults.items() if getattr(family, name) is None}
    )


def over_rows(name: str, data: Any, if_missing: float = 0) -> Any:
    """NumPy's reduction `name` of each column's observed values."""
    xp = namespace(data)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        has_gaps = xp is jnp or np.isnan(data).any()
        result = getattr(xp, f"nan{name}" if has_gaps else name)(data, axis=0)
    return xp.where(xp.isnan(result), if_missing, result)


def spread(data: Any) -> Any:
    """Each column's standard deviation without its far outliers; 1 for a constant column."""
    xp = namespace(data)
    offsets = data - over_rows("median", data)
    distances = xp.abs(offsets)
    # Ties with the median say nothing of the spread, and may be most of a column.
    num_tied = (distances == 0).sum(axis=0)
    rank = num_tied + 3 * ((distances > 0).sum(axis=0) - 1) // 4
    quartile = xp.take_along_axis(xp.sort(distances, axis=0), rank[None], axis=0)[0]
    # Dividing first keeps the squares in range.
    relative = offsets / xp.where(quartile > 0, quartile, 1)
    is_near = xp.abs(relative) <= _OUTLIER_DISTANCE
    result = quartile * over_rows("std", xp.where(is_near, relative, np.nan))
    return xp.where(result > 0, result, 1)


def log_jacobians(data: Any, units: Any) -> Any:
    """For each row, of dividing its observed values by `units`."""
    xp = namespace(data, units)
    return -xp.where(xp.isnan(data), 0, xp.log(units)).sum(1)
