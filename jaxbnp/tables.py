"""Turning data as users hold it into one checked array."""

import decimal
import numbers
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import narwhals.stable.v2 as nw
import numpy as np

from jaxbnp.parameters import is_traced


def as_table(data: Any) -> Any:
    """[n] or [n, d] finite numbers as a NumPy float64 array [n, d]; traced data stays traced."""
    if is_traced(data):
        return _with_columns(jnp.asarray(data, float))
    frame = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        frame = frame.alias(frame.name or "0").to_frame()
    if isinstance(frame, nw.DataFrame):
        _check_not_empty(frame.shape)
        names: Sequence[Any] = frame.columns
        table = np.column_stack([_from_series(series) for series in frame.iter_columns()])
    else:
        table = _from_array(data)
        names = range(table.shape[1])
    if not (is_finite := np.isfinite(table)).all():
        row, column = np.argwhere(~is_finite)[0]
        place = f"row {row}, column {names[column]!r}"
        if np.isnan(table[row, column]):
            raise ValueError(f"data is missing (NaN or null) at {place}; drop or fill such rows")
        raise ValueError(f"data is infinite at {place}")
    # One memory order gives one order of summation, and so the same draws.
    return np.ascontiguousarray(table)


def _check_not_empty(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise ValueError(f"data is empty: it has shape {shape}")


def _with_columns(array: Any) -> Any:
    if array.ndim not in (1, 2):
        raise ValueError(f"data must have shape [rows] or [rows, columns], got {array.shape}")
    _check_not_empty(array.shape)
    return array.reshape(len(array), -1)


def _from_series(series: Any) -> np.ndarray:
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        return series.cast(nw.Float64).to_numpy()
    if series.dtype.is_temporal() or series.dtype in (nw.Categorical, nw.Enum):
        raise TypeError(f"column {series.name!r} holds {series.dtype} values, not numbers")
    values = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return _from_objects([None if is_null else value for value, is_null in values], series.name)


def _from_objects(values: Any, column: Any) -> np.ndarray:
    for row, value in enumerate(values):
        if not (value is None or isinstance(value, numbers.Real | decimal.Decimal | np.bool_)):
            raise TypeError(f"column {column!r} must hold real numbers, but row {row} is {value!r}")
    return np.array([np.nan if value is None else float(value) for value in values])


def _from_array(data: Any) -> np.ndarray:
    try:
        if isinstance(data, list | tuple) and any(map(np.ma.isMA, data)):
            data = np.ma.stack(data)
        array = np.asarray(data)
    except ValueError:
        shapes = [np.shape(np.asarray(row, object)) for row in data]
        row = next((index for index, shape in enumerate(shapes) if shape != shapes[0]), 0)
        raise ValueError(
            f"data must be rectangular, but row {row} has shape {shapes[row]} and row 0 {shapes[0]}"
        ) from None
    if array.ndim == 0 and array.dtype.kind in "OUS":
        raise TypeError(f"data must be a list, an array or a data frame, got {type(data).__name__}")
    if array.dtype.kind in "mM":
        raise TypeError(f"data holds {array.dtype} values, not numbers")
    if np.can_cast(array.dtype, np.longdouble):
        table = _with_columns(array).astype(np.float64)
    else:
        # NumPy turns a whole list into text if one item is, so look at the items themselves.
        columns = _with_columns(np.asarray(data, object)).T
        table = np.column_stack(
            [_from_objects(values, index) for index, values in enumerate(columns)]
        )
    if np.ma.isMA(data):
        table[np.ma.getmaskarray(data).reshape(table.shape)] = np.nan
    return table
