from decimal import Decimal

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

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
    table = as_table(data)
    assert table.dtype == np.float64
    np.testing.assert_array_equal(table, ROWS)


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pd.Index, pl.Series])
def test_one_column(make):
    np.testing.assert_array_equal(as_table(make([1e9 + 0.5, 2.0])), [[1e9 + 0.5], [2.0]])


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
        (list(np.ma.masked_equal(ROWS, 5)), ValueError, "missing .* row 2, column 0"),
        ([1.0, None], ValueError, "missing .* row 1"),
        (np.ma.masked_equal(ROWS, 5), ValueError, "missing .* row 2, column 0"),
        (pd.DataFrame({"a": [1, 2], "b": [1, np.nan]}), ValueError, "row 1, column 'b'"),
        (pd.Series([1, pd.NA], dtype="Int64", name="x"), ValueError, "row 1, column 'x'"),
        (pd.Series([1, pd.NA], dtype=object), ValueError, "missing .* row 1"),
        (pl.DataFrame({"a": [None, 1]}), ValueError, "row 0, column 'a'"),
        ([[1, 2], [3, "4"]], TypeError, "column 1 .* row 1 is '4'"),
        ([1, 2j], TypeError, "row 1"),
        (pd.DataFrame({"a": [1], "species": ["Adelie"]}), TypeError, "column 'species'"),
        (pl.DataFrame({"species": ["1.5"]}), TypeError, "column 'species'"),
        (pd.DataFrame({"code": pd.Categorical([1, 2])}), TypeError, "column 'code'"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), TypeError, "column 'day'"),
        (np.array(["2020-01-01"], "datetime64[ns]"), TypeError, "datetime"),
        ("data.csv", TypeError, "got str"),
        (COLUMNS, TypeError, "got dict"),
    ],
)
def test_bad_data_is_named(data, error, message):
    with pytest.raises(error, match=message):
        as_table(data)


def test_the_callers_array_is_left_alone():
    data = np.ma.masked_equal([1.0, 2.0], 2.0)
    with pytest.raises(ValueError, match="missing"):
        as_table(data)
    assert data.data[1] == 2.0
