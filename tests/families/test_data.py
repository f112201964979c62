"""What each family takes as data, and what it refuses."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import jaxbnp as bnp
from jaxbnp.families.automatic import choose_family
from jaxbnp.tables import as_table
from tests.cases import FAMILIES, quick_fit


def standardize(family, data):
    table = as_table(data)
    return bnp.Mixture(bnp.DirichletProcess(), family or choose_family(table)).standardize(table)


def column(*values):
    return pd.DataFrame({"x": list(values)})


RATE = {"rate": dist.Gamma(1.0, 1.0)}


@pytest.mark.parametrize(
    ("family", "data", "error", "message"),
    [
        (
            bnp.Poisson(),
            column(1, -1),
            ValueError,
            "row 1, column 'x' is -1, but Poisson needs whole",
        ),
        (bnp.Poisson(), column(1, 2, 0.5), ValueError, "row 2, column 'x' is 0.5"),
        (bnp.Poisson(), column(1e15), ValueError, "counts up to"),
        (bnp.Bernoulli(), column(0, 1, 2), ValueError, "row 2, column 'x' is 2, but .* 0 or 1"),
        (bnp.Bernoulli(), column(*"yn?yn"), ValueError, r"row 2, column 'x' is '\?'"),
        (bnp.Bernoulli(), column("yes", "yes"), ValueError, "give Bernoulli both levels"),
        (bnp.Binomial(3), column(1, 4), ValueError, "row 1, column 'x' is 4, but .* exceed"),
        (
            bnp.Binomial(),
            [[1, 2], [3, np.nan]],
            ValueError,
            "row 1, column 0 is 3, but .* need trials",
        ),
        (bnp.Binomial([2, 2, 2]), column(1, 1, 1), ValueError, "columns in pairs"),
        (
            bnp.Categorical(levels=["a", "b"]),
            column("a", "c"),
            ValueError,
            "row 1, column 'x' is 'c'",
        ),
        (bnp.Categorical(), column(1, 1.5), ValueError, "row 1, column 'x' is 1.5"),
        (bnp.Categorical(), column(*range(1001)), ValueError, "1,001 levels"),
        (bnp.Multinomial(), [[1, 2], [np.nan, 1]], ValueError, "row 1, column 0 is missing"),
        (
            bnp.UniformLocation(0, 1, 1),
            column(0.5, 2.5),
            ValueError,
            "row 1, column 'x' is 2.5, .* cover",
        ),
        (bnp.Gaussian(), column("1", "n/a", "2"), TypeError, "column 'x' .* row 1 is 'n/a'"),
        (bnp.Product({0: bnp.Poisson()}), np.eye(2), ValueError, "column 1 is in 0 groups"),
        (bnp.Product({"y": bnp.Poisson()}), column(1), ValueError, "no column 'y'"),
        (
            bnp.Nonconjugate(dist.Exponential, RATE),
            column(1, -2),
            ValueError,
            "row 1, column 'x' is -2",
        ),
        (None, column("1.5", "2", "n/a"), TypeError, "numbers written as text, .* beside 'n/a'"),
        (None, column(*(f"id{i}" for i in range(50))), ValueError, "like an identifier"),
    ],
)
def test_data_outside_a_family_is_refused_by_row_and_column(family, data, error, message):
    with pytest.raises(error, match=message):
        standardize(family, data)


@pytest.mark.parametrize("family", [bnp.Bernoulli(2.0, 1.0), bnp.Categorical()])
@pytest.mark.parametrize(
    "answers",
    [
        [True, None, False],
        ["yes", None, "no"],
        pd.Categorical(["y", None, "n"]),
        pd.array([True, None, False]),
    ],
)
def test_booleans_text_and_categories_go_in_as_they_are(family, answers):
    (_, rows, _), (_, expected, _) = (
        standardize(family, pd.DataFrame({"x": x})) for x in (answers, [1, None, 0])
    )
    np.testing.assert_array_equal(rows.values, expected.values)


def test_yes_is_one_whatever_its_case():
    assert bnp.Bernoulli().resolve(as_table(["Yes", "no"])).levels == (("no", "Yes"),)


def test_a_mixed_frame_gets_a_family_for_each_kind_of_column():
    frame = pd.DataFrame({"a": [1.0, 2, None], "b": ["x", "y", None], "c": [True, False, True]})
    groups = choose_family(as_table(frame)).groups
    assert [(g.columns, type(g.family)) for g in groups] == [
        (("a",), bnp.Gaussian),
        (("b", "c"), bnp.Categorical),
    ]


@pytest.mark.parametrize(
    "family",
    [bnp.Poisson(), bnp.Multinomial(), bnp.Nonconjugate(lambda rate: dist.Poisson(rate), RATE)],
)
def test_large_counts_need_float64(family):
    for unit, expected in ((1, False), (10**5, True)):
        model, rows, _ = standardize(family, unit * np.array([[1, 5], [9, 2]]))
        assert model.needs_float64(rows) == expected


def test_rows_that_the_components_cannot_cover_are_refused():
    family, data = FAMILIES["uniform"]
    with pytest.raises(ValueError, match="start has probability 0"):
        quick_fit(data, prior=bnp.FiniteDirichlet(1.0, 1), family=family)


def test_a_constant_number_beside_text_is_set_aside():
    frame = pd.DataFrame({"word": [*"abab"], "year": 2020.0})
    (_, padded, _), (_, plain, _) = (standardize(None, x) for x in (frame, frame[["word"]]))
    np.testing.assert_array_equal(padded.values, plain.values)
