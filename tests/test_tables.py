from decimal import Decimal

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy

from jaxbnp.tables import as_table

ROWS = [[1, 0], [2, 1], [5, 1]]
COLUMNS = {"a": [1, 2, 5], "b": [0, 1, 1]}


@pytest.mark.parametrize(
    "data",
    [
        ROWS,
        tuple(map(tuple, ROWS)),
        [[Decimal(a), bool(b)] for a, b in ROWS],
        *(np.array(ROWS, dtype) for dtype in (np.uint8, np.float16, ">f8", object, np.longdouble)),
        np.asfortranarray(ROWS),
        np.ma.masked_array(ROWS),
        scipy.sparse.csr_array(ROWS),
        jnp.array(ROWS),
        jnp.array(ROWS, jnp.bfloat16),
        pd.DataFrame(ROWS, index=[9, 9, 3]),
        pd.DataFrame(COLUMNS).astype({"a": "Int64", "b": "boolean"}),
        pd.DataFrame(COLUMNS).astype({"a": object, "b": bool}),
        pl.DataFrame(COLUMNS).cast({"a": pl.Decimal(5, 2), "b": pl.Boolean}),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_container_gives_the_same_table(data):
    table = as_table(data).values
    assert table.dtype == np.float64
    np.testing.assert_array_equal(table, ROWS)


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pd.Index, pl.Series])
def test_one_column(make):
    np.testing.assert_array_equal(as_table(make([1e9 + 0.5, 2.0])).values, [[1e9 + 0.5], [2.0]])


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ([], ValueError, "empty"),
        (np.ones((3, 0)), ValueError, "empty"),
        (pd.DataFrame({"a": []}), ValueError, "empty"),
        (3.0, ValueError, "shape"),
        (np.ones((2, 2, 2)), ValueError, r"\(2, 2, 2\)"),
        ([[1, 2], [3, 4], [5]], ValueError, "row 2"),
        ([1.0, -np.inf], ValueError, "infinite at row 1, column 0"),
        (pd.DataFrame(ROWS, columns=["same", "same"]), ValueError, "same"),
        ([[1, 2], [3, "4"]], TypeError, "column 1 .* row 1 is '4'"),
        ([1, 2j], TypeError, "row 1"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), TypeError, "column 'day'"),
        (np.array(["2020-01-01"], "datetime64[ns]"), TypeError, "datetime"),
        ("data.csv", TypeError, "got str"),
        (COLUMNS, TypeError, "got dict"),
    ],
)
def test_bad_data_is_named(data, error, message):
    with pytest.raises(error, match=message):
        as_table(data)


@pytest.mark.parametrize(
    "data",
    [
        [1.0, None, 3],
        [1, np.nan, 3],
        np.ma.masked_equal([1, 2, 3], 2),
        list(np.ma.masked_equal([[1], [2], [3]], 2)),
        pd.Series([1, pd.NA, 3], dtype="Int64"),
        pd.Series([1, pd.NA, 3], dtype=object),
        np.array([1, pd.NA, 3], object),
        pl.DataFrame({"a": [1, None, 3]}),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_kind_of_null_is_missing(data):
    np.testing.assert_array_equal(as_table(data).values, [[1], [np.nan], [3]])


WORDS = ["y", None, "n", "y"]


@pytest.mark.parametrize(
    "data",
    [
        WORDS,
        ["y", " ", "n", "y"],
        ["y", np.nan, "n", "y"],
        pd.Series(WORDS),
        pd.Series(pd.Categorical(WORDS, ["y", "unused", "n"])),
        pl.Series(WORDS),
        pl.Series(WORDS, dtype=pl.Enum(["y", "n"])),
    ],
    ids=lambda data: type(data).__name__,
)
def test_every_container_gives_the_same_levels(data):
    table = as_table(data)
    assert table.levels == (("n", "y"),)
    np.testing.assert_array_equal(table.values[:, 0], [1, np.nan, 0, 1])


def test_booleans_beside_numbers_stay_booleans():
    assert as_table([[1.5, True], [2.5, False]]).levels == (None, (False, True))


def test_new_rows_match_by_name_and_marginals_leave_gaps():
    fitted = as_table(pd.DataFrame(COLUMNS))
    new = as_table(pd.DataFrame({"extra": ["x"], "b": [2], "a": [1]}))
    np.testing.assert_array_equal(new.placed_in(fitted, [0, 1]).values, [[1, 2]])
    np.testing.assert_array_equal(as_table([7]).placed_in(fitted, [1]).values, [[np.nan, 7]])
    swapped = as_table(pd.DataFrame(ROWS)[[1, 0]]).placed_in(as_table(ROWS), [0, 1])
    np.testing.assert_array_equal(swapped.values, ROWS)
    for columns, places in (({"a": [1], "c": [2]}, [0, 1]), ({"a": [1]}, [1])):
        with pytest.raises(ValueError, match="no column 'b'"):
            as_table(pd.DataFrame(columns)).placed_in(fitted, places)
    with pytest.raises(ValueError, match=r"have 1 column.*must have 2"):
        as_table([1, 2]).placed_in(fitted, [0, 1])


@pytest.mark.parametrize(
    "names", [pd.date_range("2020", periods=2), pd.MultiIndex.from_product([["a"], ["x", "y"]])]
)
def test_dates_and_tuples_as_column_names(names):
    table = as_table(pd.DataFrame(ROWS, columns=names))
    assert all(isinstance(name, str) for name in table.names)
    assert table.locate(names[1]) == [1]
    assert table.locate(names) == [0, 1]


def test_the_callers_array_is_left_alone():
    data = np.ma.masked_equal([1.0, 2.0], 2.0)
    as_table(data)
    assert data.data[1] == 2.0
