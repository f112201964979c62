import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbnp as bnp
from jaxbnp.families.gaussian_kernel import GaussianKernel
from jaxbnp.numerics.rows import Rows
from jaxbnp.tables import as_table
from tests import oracles
from tests.significance import assert_mean


def summarize(family, data, labels):
    return family.summarize(Rows(data).members(labels, 1))


@jax.jit
def evaluate(family, data):
    """Five ways to the log density of the last row given the others."""
    x, labels = data[-1, :, None], jnp.zeros(len(data), int)
    whole, rest = summarize(family, data, labels), summarize(family, data[:-1], labels[1:])
    return family.log_marginal(whole), jnp.concatenate(
        [
            family.log_marginal(whole) - family.log_marginal(rest),
            family.log_predictive(rest, x),
            family.log_predictive(whole, x, is_member=True),
            family.log_predictive(family.add(rest, x), x, is_member=True),
            family.log_predictive(family.remove(whole, x), x),
        ]
    )


@pytest.mark.parametrize("dimension", [1, 3, 6])
@given(seed=st.integers(0, 10**6), kappa=st.floats(0.01, 10), spare_df=st.floats(0.1, 20))
def test_densities_match_the_oracle(dimension, seed, kappa, spare_df):
    data, df = np.random.default_rng(seed).normal(1, 2, (9, dimension)), dimension - 1 + spare_df
    marginal, predictives = evaluate(GaussianKernel(kappa, df), data)
    whole, rest = (
        oracles.log_marginal(bnp.Gaussian(0, kappa, df, 1), rows) for rows in (data, data[:-1])
    )
    np.testing.assert_allclose(marginal, whole, atol=1e-3)
    np.testing.assert_allclose(predictives, whole - rest, atol=2e-3)


def test_a_removal_that_would_cancel_is_refused():
    data = np.random.default_rng(0).normal(size=(9, 3))
    data[-1] = [1e4, 2e4, -1e4]
    marginal, predictives = evaluate(GaussianKernel(0.1, 5.0), data)
    np.testing.assert_allclose(
        marginal, oracles.log_marginal(bnp.Gaussian(0, 0.1, 5, 1), data), atol=0.05
    )
    assert np.isnan(predictives[2])


def test_removals_that_cancel_only_together_are_refused():
    family, data = GaussianKernel(0.1, 3.0), jnp.array([[0.0], [1.0], [30.0], [1000.0]])
    cluster = summarize(family, data, jnp.zeros(4, int))
    assert np.isfinite(family.log_predictive(cluster, data[3:], is_member=True))
    assert np.isnan(
        family.log_predictive(family.remove(cluster, data[3:]), data[2:3], is_member=True)
    )


@pytest.mark.parametrize("dimension", [1, 3, 17])
def test_likelihood_averages_to_the_predictive(dimension):
    family = GaussianKernel(0.5, 3.0 * dimension)
    data = np.random.default_rng(0).normal(0.3, 0.2, (2 + 4 * dimension, dimension))

    @jax.jit
    def ratios(key):
        cluster = summarize(family, jnp.asarray(data), jnp.zeros(len(data), int))
        copies = jax.tree.map(lambda leaf: leaf.repeat(20_000, -1), cluster)
        log_likelihoods = family.log_likelihood(family.sample_parameters(key, copies), data[:1].T)
        return jnp.exp(log_likelihoods - family.log_predictive(cluster, data[:1].T))

    assert_mean(ratios(jax.random.key(0)), 1)


def test_default_scale_ignores_far_outliers():
    data = np.random.default_rng(0).normal(size=(200, 2))
    clean, spoiled = (bnp.Gaussian().resolve(as_table(x)).scale for x in (data, [*data, [0, 1e12]]))
    np.testing.assert_allclose(spoiled, clean, atol=0.15)


def test_default_scale_survives_gaps_and_periodic_rows():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(2000, 2))
    gappy = np.where(rng.random(data.shape) < [0.8, 0], np.nan, data)
    periodic = data * np.tile([[0.1], [3]], (1000, 1))
    for pair in ((data, gappy), (periodic, np.roll(periodic, 1, 0))):
        scales = (np.diag(bnp.Gaussian().resolve(as_table(x)).scale) for x in pair)
        np.testing.assert_allclose(*scales, rtol=0.3)


@given(seed=st.integers(0, 10**6), dimension=st.integers(1, 6), num_rows=st.integers(5, 60))
def test_defaults_follow_the_units_and_are_positive_definite(seed, dimension, num_rows):
    rng = np.random.default_rng(seed)
    data = np.round(
        rng.normal(size=(num_rows, 1)) + rng.normal(size=(num_rows, dimension)) * rng.integers(2), 1
    )
    units, shifts = 10 ** rng.uniform(-9, 9, dimension), rng.normal(size=dimension) * 100
    (plain, rows, _), (scaled, scaled_rows, _) = (
        bnp.Mixture(bnp.DirichletProcess(), bnp.Gaussian()).standardize(x)
        for x in (data, (data + shifts) * units)
    )
    np.testing.assert_allclose(scaled_rows.values, rows.values, atol=1e-6)
    np.testing.assert_allclose(scaled.family.correlation, plain.family.correlation, atol=1e-6)
    assert np.linalg.eigvalsh(plain.family.correlation)[0] > 0.01


@pytest.mark.parametrize(
    ("parameters", "error", "message"),
    [
        ({"kappa": 0}, ValueError, "kappa must be positive"),
        ({"kappa": [1, 2]}, ValueError, "kappa has shape"),
        ({"df": 1}, ValueError, "df must be above columns - 1 = 1"),
        ({"mean": [0, np.inf]}, ValueError, "mean must be finite"),
        ({"mean": "zero"}, TypeError, "mean"),
        ({"scale": [1, -1]}, ValueError, "scale must be positive"),
        ({"scale": np.eye(3)}, ValueError, "scale has shape"),
        ({"scale": [[1, 2], [2, 1]]}, ValueError, "positive definite"),
        ({"scale": [[1, 0.5], [0, 1]]}, ValueError, "symmetric"),
    ],
)
def test_bad_parameters_are_named(parameters, error, message):
    with pytest.raises(error, match=message):
        bnp.Mixture(bnp.DirichletProcess(), bnp.Gaussian(**parameters)).standardize(np.eye(2))
