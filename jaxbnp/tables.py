"""Turning data as users hold it into one table of numbers, with its names and text kept aside."""

import dataclasses
import decimal
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import narwhals.stable.v2 as nw
import numpy as np
import scipy

from jaxbnp.parameters import is_traced

# The distinct values of a text, boolean or categorical column; None for a column of numbers.
Levels = tuple[Any, ...] | None
BOOLEAN = (False, True)
_MAX_SPARSE_CELLS = 2**30


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """`values` [n, d] are NumPy float64, or traced. NaN is a missing value.

    A column with levels holds positions among them.
    """

    values: Any
    names: tuple[Any, ...]
    levels: tuple[Levels, ...]
    is_frame: bool = False  # if not, the names are only positions

    def select(self, columns: Sequence[int]) -> "Table":
        names, levels = (tuple(each[i] for i in columns) for each in (self.names, self.levels))
        return Table(self.values[:, np.array(columns)], names, levels)

    def position(self, column: Any) -> int:
        """Of a column given by its name, or else by its position."""
        if (name := _plain_name(column)) in self.names:
            return self.names.index(name)
        if isinstance(name, int) and 0 <= name < len(self.names):
            return name
        raise ValueError(f"there is no column {column!r}; the data has {list(self.names)[:50]}")

    def locate(self, columns: Any) -> list[int]:
        """The positions of one column or of several."""
        is_one = isinstance(columns, tuple) and str(columns) in self.names
        return list(map(self.position, [columns] if is_one else as_columns(columns)))

    def placed_in(self, fitted: "Table", places: Sequence[int]) -> "Table":
        """These new rows as the columns of `fitted` at `places`, with the others missing.

        A frame's columns match by name, unless they are one of another name or `fitted` has none.
        """
        wanted, own = [fitted.names[place] for place in places], self
        has_names = fitted.names != tuple(range(len(fitted.names)))
        is_unrelated = not {*self.names} & {*fitted.names}
        if self.is_frame and not (is_unrelated and (len(self.names) == 1 or not has_names)):
            if absent := [name for name in wanted if name not in self.names]:
                raise ValueError(f"the new rows have no column {absent[0]!r}")
            own = self.select(self.locate(wanted))
        if len(own.names) != len(places):
            raise ValueError(
                f"the new rows have {len(own.names)} column(s), but must have {len(places)}. One "
                "row is written [[...]]."
            )
        values = np.full((len(own.values), len(fitted.names)), np.nan)
        levels: list[Levels] = [None] * len(fitted.names)
        values[:, places] = own.values
        for place, own_levels in zip(places, own.levels, strict=True):
            levels[place] = own_levels
        return Table(values, fitted.names, tuple(levels))

    def entry(self, row: int, column: int) -> Any:
        value, levels = self.values[row, column], self.levels[column]
        if levels is not None and not np.isnan(value):
            return levels[int(value)]
        return int(value) if value % 1 == 0 and abs(value) < 1e15 else float(value)

    def numbers(self, family: str) -> Any:
        """The values, if none is text or a category."""
        for column, levels in enumerate(self.levels):
            if levels not in (None, BOOLEAN):
                position = next(
                    (i for i, level in enumerate(levels) if not reads_as_number(level)), 0
                )
                row = int(np.argmax(self.values[:, column] == position))
                raise TypeError(
                    f"{family} needs numbers, but column {self.names[column]!r} holds text or "
                    f"categories: row {row} is {levels[position]!r}. Convert it, or give it "
                    "Categorical() within a Product."
                )
        return self.values

    def require(self, is_valid: Any, wanted: str) -> None:
        """Raise ValueError at the first entry that is neither missing nor valid."""
        if is_traced(is_valid) or (is_fine := is_valid | np.isnan(self.values)).all():
            return
        row, column = np.argwhere(~is_fine)[0]
        raise ValueError(
            f"row {row}, column {self.names[column]!r} is {self.entry(row, column)!r}, but {wanted}"
        )

    def distinct(self, column: int) -> tuple[Any, ...]:
        """The column's levels, or the numbers that occur in it."""
        values = self.values[:, column]
        return self.levels[column] or tuple(np.unique(values[~np.isnan(values)]).tolist())

    def positions(self, column: int, levels: Sequence[Any]) -> Any:
        """Each entry's position in `levels`: NaN if missing, and -1 if it is none of them."""
        values = self.values[:, column]
        if is_traced(values):
            matches = values[:, None] == np.array(levels, float)
            return jnp.where(matches.any(1), matches.argmax(1), jnp.nan)
        places, own = {level: index for index, level in enumerate(levels)}, self.distinct(column)
        codes = values if self.levels[column] else np.searchsorted(own, values)
        lookup = np.array([*(places.get(level, -1) for level in own), np.nan])
        return lookup[np.where(np.isnan(values), len(own), codes).astype(int)]


def _plain_name(name: Any) -> Any:
    """Text or a number, which a file can hold."""
    if isinstance(name, numbers.Real):
        return int(name) if isinstance(name, numbers.Integral) else float(name)
    return str(name)


def as_columns(columns: Any) -> tuple[Any, ...]:
    return (
        tuple(columns)
        if isinstance(columns, Iterable) and not isinstance(columns, str)
        else (columns,)
    )


def reads_as_number(value: Any) -> bool:
    try:
        float(value.replace(",", "") if isinstance(value, str) else value)
    except ValueError:
        return False
    return True


def as_table(data: Any) -> Table:
    """From [n] or [n, d] values in a list, an array, a sparse matrix or a data frame."""
    if isinstance(data, Table):
        return data
    if is_traced(data):
        return _unnamed(_with_columns(jnp.asarray(data, float)))
    frame = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        frame = frame.alias(frame.name or "0").to_frame()
    if isinstance(frame, nw.DataFrame):
        _check_not_empty(frame.shape)
        names = list(map(_plain_name, frame.columns))
        table = _from_columns(list(map(_from_series, frame.iter_columns())), names)
        table = dataclasses.replace(table, is_frame=True)
    else:
        table = _from_array(data)
    if (is_infinite := np.isinf(table.values)).any():
        row, column = np.argwhere(is_infinite)[0]
        raise ValueError(f"data is infinite at row {row}, column {table.names[column]!r}")
    return table


def _unnamed(values: Any, levels: Levels = None) -> Table:
    return Table(values, tuple(range(values.shape[1])), (levels,) * values.shape[1])


def _from_columns(columns: list[tuple[np.ndarray, Levels]], names: Sequence[Any]) -> Table:
    values, levels = zip(*columns, strict=True)
    return Table(np.ascontiguousarray(np.column_stack(values)), tuple(names), levels)


def _check_not_empty(shape: tuple[int, ...]) -> None:
    if 0 in shape:
        raise ValueError(f"data is empty: it has shape {shape}")


def _with_columns(array: Any) -> Any:
    if array.ndim not in (1, 2):
        raise ValueError(f"data must have shape [rows] or [rows, columns], got {array.shape}")
    _check_not_empty(array.shape)
    return array.reshape(len(array), -1)


def _from_series(series: Any) -> tuple[np.ndarray, Levels]:
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        return series.cast(nw.Float64).to_numpy(), BOOLEAN if series.dtype == nw.Boolean else None
    if series.dtype.is_temporal():
        raise TypeError(f"column {series.name!r} holds {series.dtype} values, not numbers")
    pairs = zip(series.to_list(), series.is_null().to_list(), strict=True)
    values = [None if is_null else value for value, is_null in pairs]
    return _from_objects(values, series.name, series.dtype in (nw.Categorical, nw.Enum))


def _kind(value: Any) -> str | None:
    if isinstance(value, str):
        return "text" if value.strip() else None
    if isinstance(value, bool | np.bool_):
        return "boolean"
    if isinstance(value, numbers.Real | decimal.Decimal):
        return "number" if value == value else None
    return None if value is None or type(value).__name__ == "NAType" else "other"


def _from_objects(
    values: Any, name: Any, is_categorical: bool = False
) -> tuple[np.ndarray, Levels]:
    kinds = list(map(_kind, values))
    present = set(kinds) - {None}
    if is_categorical and "other" in present:
        values, present = list(map(str, values)), {"text"}
    if "other" in present or ("text" in present and len(present) > 1):
        row = kinds.index("other" if "other" in present else "text")
        raise TypeError(
            f"column {name!r} must hold only real numbers or only text, but row {row} is "
            f"{values[row]!r}"
        )
    if present <= {"number", "boolean"} and not (is_categorical and "number" in present):
        floats = [
            float(value) if kind else np.nan for value, kind in zip(values, kinds, strict=True)
        ]
        return np.array(floats), BOOLEAN if present == {"boolean"} else None
    # Sorted and without unused categories, so that every container gives the same levels.
    plain: list[Any] = [
        kind and (str if "text" in present else float)(v)
        for v, kind in zip(values, kinds, strict=True)
    ]
    places = {level: index for index, level in enumerate(sorted(set(plain) - {None}))}
    return np.array([places.get(value, np.nan) for value in plain], float), tuple(places)


def _from_array(data: Any) -> Table:
    if hasattr(data, "toarray") and scipy.sparse.issparse(data):
        if np.prod(data.shape, dtype=float) > _MAX_SPARSE_CELLS:
            raise MemoryError(
                f"a sparse matrix is made dense, and {data.shape} is too large for that"
            )
        data = data.toarray()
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
    _with_columns(array)
    is_masked = np.ma.getmaskarray(data) if np.ma.isMA(data) else False
    is_mixed = (
        isinstance(data, list | tuple)
        and len({*map(_kind, np.array(data[0], object).flat)} - {None}) > 1
    )
    if np.can_cast(array.dtype, np.longdouble) and not is_mixed:
        # One memory order gives one order of summation, and so the same draws.
        values = array.astype(np.float64, order="C")
        values[is_masked] = np.nan
        return _unnamed(_with_columns(values), BOOLEAN if array.dtype == bool else None)
    # NumPy turns a whole list into text if one item is, and booleans into numbers,
    # so look at the items themselves.
    columns = _with_columns(np.where(is_masked, np.nan, np.asarray(data, object))).T
    return _from_columns(
        list(map(_from_objects, columns, range(len(columns)))), range(len(columns))
    )
