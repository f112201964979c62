import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbnp as bnp
from jaxbnp.families.standard_gaussian import StandardGaussian
from tests import oracles
from tests.significance import assert_mean


@jax.jit
def evaluate(family, data):
    """Five ways to the log density of the last row given the others."""
    x, labels = data[-1, :, None], jnp.zeros(len(data), int)
    whole, rest = family.summarize(data, labels, 1), family.summarize(data[:-1], labels[1:], 1)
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
    marginal, predictives = evaluate(StandardGaussian(kappa, df), data)
    whole, rest = (
        oracles.log_marginal(bnp.Gaussian(0, kappa, df, 1), rows) for rows in (data, data[:-1])
    )
    np.testing.assert_allclose(marginal, whole, atol=1e-3)
    np.testing.assert_allclose(predictives, whole - rest, atol=2e-3)


def test_a_removal_that_would_cancel_is_refused():
    data = np.random.default_rng(0).normal(size=(9, 3))
    data[-1] = [1e4, 2e4, -1e4]
    marginal, predictives = evaluate(StandardGaussian(0.1, 5.0), data)
    np.testing.assert_allclose(
        marginal, oracles.log_marginal(bnp.Gaussian(0, 0.1, 5, 1), data), atol=0.05
    )
    assert np.isnan(predictives[2])


def test_removals_that_cancel_only_together_are_refused():
    family, data = StandardGaussian(0.1, 3.0), jnp.array([[0.0], [1.0], [30.0], [1000.0]])
    cluster = family.summarize(data, jnp.zeros(4, int), 1)
    assert np.isfinite(family.log_predictive(cluster, data[3:], is_member=True))
    assert np.isnan(
        family.log_predictive(family.remove(cluster, data[3:]), data[2:3], is_member=True)
    )


@pytest.mark.parametrize("dimension", [1, 3, 17])
def test_likelihood_averages_to_the_predictive(dimension):
    family = StandardGaussian(0.5, 3.0 * dimension)
    data = np.random.default_rng(0).normal(0.3, 0.2, (2 + 4 * dimension, dimension))

    @jax.jit
    def ratios(key):
        cluster = family.summarize(jnp.asarray(data), jnp.zeros(len(data), int), 1)
        copies = jax.tree.map(lambda leaf: leaf.repeat(20_000, -1), cluster)
        log_likelihoods = family.log_likelihood(family.sample_parameters(key, copies), data[:1].T)
        return jnp.exp(log_likelihoods - family.log_predictive(cluster, data[:1].T))

    assert_mean(ratios(jax.random.key(0)), 1)


def test_default_scale_ignores_far_outliers_and_survives_ties():
    column = np.random.default_rng(0).normal(size=200)
    data = np.column_stack(
        [column, np.append(column[1:], 1e12), np.arange(200) > 180, np.ones(200)]
    )
    spreads = bnp.Gaussian().standardize(data).data[:-1].std(0)
    np.testing.assert_allclose(spreads, [2, 2, 2, 0], rtol=0.05)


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
        bnp.Gaussian(**parameters).standardize(np.eye(2))
