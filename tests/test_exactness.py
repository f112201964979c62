"""`fit` against enumeration, in float32 unless a test says otherwise."""

import functools
import itertools

import jax
import numpy as np
import pytest

import jaxbnp as bnp
from jaxbnp.runner import workers
from tests.cases import (
    FAMILIES,
    PLANE,
    PLANE_FAMILY,
    PRIORS,
    SAMPLERS,
    USUAL_PRIOR,
    assert_fit_is_exact,
)
from tests.significance import assert_matches_pmf, assert_mean

pytestmark = pytest.mark.parametrize("sampler", SAMPLERS)

PRIOR = PRIORS["discount-0.4"]


def _pairings():
    for prior, family in itertools.product(PRIORS, FAMILIES):
        # The first four priors share one program.
        is_usual = prior == USUAL_PRIOR[family] or (
            family == "gaussian-2" and prior in [*PRIORS][:4]
        )
        is_usual &= family not in ("gaussian-learned", "binomial")
        yield pytest.param(prior, family, marks=[] if is_usual else pytest.mark.exhaustive)


@pytest.mark.parametrize(("prior", "family"), list(_pairings()))
def test_contract(prior, family, sampler):
    if (family, sampler) == ("student-t", "collapsed"):
        with pytest.raises(ValueError, match="needs a conjugate family; use the blocked"):
            assert_fit_is_exact(PRIORS[prior], *FAMILIES[family], sampler)
        return
    posterior = assert_fit_is_exact(PRIORS[prior], *FAMILIES[family], sampler)
    assert posterior.entropy.dtype == np.float32


def test_a_fully_optimised_program(sampler, monkeypatch):
    monkeypatch.setattr(workers, "_FEW_ROWS", 0)
    assert_fit_is_exact(PRIOR, PLANE_FAMILY, PLANE, sampler)


@pytest.mark.parametrize(
    ("discount", "mean", "pmf"),
    [
        (0.0, 4.471451, [0.063920, 0.492313, 0.358214, 0.077619]),
        (0.5, 5.888093, [0.006245, 0.096424, 0.276904, 0.333860]),
    ],
)
def test_neals_nine_points(discount, mean, pmf, sampler):
    data = [-1.48, -1.40, -1.16, -1.08, -1.02, 0.14, 0.51, 0.53, 0.78]
    prior, family = bnp.PitmanYor(1.0, discount), bnp.GaussianLocation(0.0, 1.0, 0.1)
    options = {"num_chains": 2048, "num_warmup": 48, "num_samples": 16, "initial_slots": 9}
    counts = bnp.fit(data, prior=prior, family=family, sampler=sampler, **options).num_clusters
    assert_mean(counts.mean(1), mean)
    last = counts[:, -1]
    assert_matches_pmf(np.where((last >= 3) & (last <= 6), last - 3, 4), [*pmf, 1 - sum(pmf)])


def test_far_too_few_slots(sampler):
    assert_fit_is_exact(
        PRIORS["discount-0.8"],
        *FAMILIES["gaussian-2"],
        sampler,
        initial_slots=4,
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


@pytest.mark.exhaustive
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


@pytest.mark.exhaustive
def test_a_planted_bug_is_caught(sampler):
    # A new class is traced afresh, so the bug reaches no compiled program of the real one.
    class OffByOne(bnp.PitmanYor):
        def sample_weights(self, key, sizes, num_fresh):
            # The sticks count from 0, as they are often misquoted.
            wrong = bnp.PitmanYor(self.concentration - self.discount, self.discount)
            right = super().sample_weights(key, sizes, num_fresh)
            _, fresh, remainders = wrong.sample_weights(
                jax.random.fold_in(key, 1), sizes, num_fresh
            )
            shift = right.log_remainders[0] - remainders[0]
            return right._replace(log_fresh=fresh + shift, log_remainders=remainders + shift)

        def new_weight(self, num_clusters):
            return super().new_weight(num_clusters - (sampler == "collapsed"))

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
    check(bnp.PitmanYor(2.0, 0.8), num_chains=1024)
    with pytest.raises(AssertionError, match=r"do not follow the pmf|mean .* is not"):
        check(OffByOne(2.0, 0.8))
