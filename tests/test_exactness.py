"""`fit` against enumeration, in float32 unless a test says otherwise."""

import functools

import jax
import numpy as np
import pytest

import jaxbnp as bnp
from tests.cases import FAMILIES, PLANE, PLANE_FAMILY, PRIORS, SAMPLERS, assert_fit_is_exact

pytestmark = pytest.mark.parametrize("sampler", SAMPLERS)

PRIOR = PRIORS["discount-0.4"]


def _pairings():
    """The priors that share a program meet one family. The rest take turns, to spare compiling."""
    names = list(PRIORS)
    for index, family in enumerate(FAMILIES):
        usual = {names[3 + index % 6], *(names[:4] if family == "gaussian-2" else [])}
        for prior in names:
            yield pytest.param(
                prior, family, marks=[] if prior in usual else pytest.mark.exhaustive
            )


@pytest.mark.parametrize(("prior", "family"), list(_pairings()))
def test_contract(prior, family, sampler):
    if (family, sampler) == ("student-t", "collapsed"):
        with pytest.raises(ValueError, match="needs a conjugate family; use the blocked"):
            assert_fit_is_exact(PRIORS[prior], *FAMILIES[family], sampler)
        return
    posterior = assert_fit_is_exact(PRIORS[prior], *FAMILIES[family], sampler)
    assert posterior.entropy.dtype == np.float32


def test_far_too_few_slots(sampler):
    assert_fit_is_exact(
        PRIORS["discount-0.8"],
        *FAMILIES["gaussian-1"],
        sampler,
        initial_slots=2,
        num_warmup=0,
        num_samples=70,
    )


def _in_units(offset, unit):
    mean, scale = offset + unit * PLANE_FAMILY.mean, unit**2 * PLANE_FAMILY.scale
    return bnp.Gaussian(mean, 0.3, 3.5, scale), offset + unit * PLANE


def _with_last_rows(*rows):
    return PLANE_FAMILY, np.vstack([PLANE[: -len(rows)], *rows])


HARD_FOR_FLOAT32 = {
    "offset-1e9": _in_units(1e9, 1),
    "scale-1e-12": _in_units(0, 1e-12),
    "scale-1e30": _in_units(0, 1e30),
    "outlier-1e4": _with_last_rows([1e4, -2e4]),
    "outlier-1e11": _with_last_rows([1e11, -2e11]),
    "collinear": (bnp.Gaussian(0.0, 0.3, 3.0, 4.0), PLANE[:, :1] * [1, -2]),
    "ties": (PLANE_FAMILY, np.round(PLANE / 2)),
}


@pytest.mark.parametrize("case", HARD_FOR_FLOAT32)
def test_hard_data(case, sampler):
    posterior = assert_fit_is_exact(PRIOR, *HARD_FOR_FLOAT32[case], sampler)
    assert posterior.entropy.dtype == np.float32


def test_more_columns_than_rows(sampler):
    data = np.random.default_rng(1).normal(size=(4, 17))
    family = bnp.Gaussian(0.0, 10.0, 60.0, 45.0)
    assert_fit_is_exact(PRIOR, family, data, sampler, num_chains=1024, num_warmup=20)


def test_float64_when_jax_has_it_on(sampler):
    with jax.enable_x64():
        posterior = assert_fit_is_exact(PRIOR, PLANE_FAMILY, PLANE, sampler)
    assert posterior.entropy.dtype == np.float64


@pytest.mark.parametrize(
    "case",
    [
        _with_last_rows([1e9, 1e9], [1e9 + 1, 1e9 - 1]),
        _with_last_rows([1e30, 1.0]),
        (bnp.Gaussian(0.0, 0.3, 1e9, 1e9), PLANE),
    ],
    ids=["far-pair", "outlier-1e30", "df-1e9"],
)
def test_float64_where_float32_cannot_hold_the_model(case, sampler):
    assert assert_fit_is_exact(PRIOR, *case, sampler).entropy.dtype == np.float64
    assert not jax.config.jax_enable_x64


def test_a_planted_bug_is_caught(sampler, monkeypatch):
    # A new class is traced afresh, so the bug reaches no compiled program of the real one.
    class OffByOne(bnp.PitmanYor):
        def new_weight(self, num_clusters, num_rows):
            return super().new_weight(num_clusters - 1, num_rows)

    def counting_from_zero(concentration, discount, num_sticks):
        return stick_shapes(concentration - discount, discount, num_sticks)

    # Wrong sticks only change how rows share fresh atoms. That shows most where components are
    # all but alike, and even there it takes a longer run.
    check = functools.partial(
        assert_fit_is_exact,
        family=bnp.Gaussian(0.0, 100.0, 200.0, 200.0),
        data=np.linspace(-1, 1, 7),
        sampler=sampler,
        num_samples=100,
        num_averaged=100,
    )
    check(bnp.PitmanYor(2.0, 0.8))
    monkeypatch.setattr(pitman_yor, "stick_shapes", counting_from_zero)
    with pytest.raises(AssertionError, match=r"do not follow the pmf|mean .* is not"):
        check(OffByOne(2.0, 0.8))
