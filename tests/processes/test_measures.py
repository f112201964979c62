import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import logsumexp

import jaxbnp as bnp
from jaxbnp import processes
from tests import oracles
from tests.significance import assert_matches_cdf, assert_matches_pmf, assert_mean

KEY = jax.random.key(0)


def test_sticks_are_beta_and_sum_to_one():
    weights, leftover = processes.stick_weights(KEY, 2.0, 0.3, truncation=3, sample_shape=50_000)
    np.testing.assert_allclose(weights.sum(1) + leftover, 1, atol=1e-5)
    before = leftover[:, None] + np.cumsum(weights[:, ::-1], 1)[:, ::-1]
    for index, sticks in enumerate((weights / before).T):
        assert_matches_cdf(sticks, stats.beta(0.7, 2 + 0.3 * (index + 1)).cdf)


def test_log_weights_reach_far_below_float32():
    log_weights, log_leftover = processes.log_stick_weights(
        KEY, 0.01, truncation=50, sample_shape=20_000
    )
    assert np.isfinite(log_weights).all()
    assert_matches_cdf(-log_leftover, stats.gamma(50, scale=100).cdf)


def assert_dirichlet(measure, edges, shapes):
    """The masses of three intervals are Dirichlet: so each is Beta, and so is a ratio of two."""
    low, high = np.asarray(measure.cdf(np.array(edges)[:, None]), float)
    first, second, third = shapes
    assert_matches_cdf(low, stats.beta(first, second + third).cdf)
    assert_matches_cdf(high - low, stats.beta(second, first + third).cdf)
    assert_matches_cdf(low / high, stats.beta(first, second).cdf)


def test_marginals_are_dirichlet():
    measure = processes.random_measure(
        KEY, dist.Normal(1, 2), 3.0, truncation=80, sample_shape=20_000
    )
    assert_dirichlet(
        measure, [0.0, 2.0], 3 * np.diff(stats.norm(1, 2).cdf([-np.inf, 0, 2, np.inf]))
    )


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["known", "traced"])
def test_posterior_marginals_are_dirichlet(transform):
    def draw(observations):
        return processes.posterior_measure(
            KEY, observations, dist.Uniform(0, 4), 2.0, truncation=60, sample_shape=20_000
        )

    measure = transform(draw)(np.array([0.5, 0.5, 2.5, 3.5, 0.7]))
    assert_dirichlet(measure, [1.0, 3.0], [3.5, 2, 1.5])
    np.testing.assert_allclose(
        measure.cdf(np.array([[-1.0], [5.0]])).T, [[0, 1]] * 20_000, atol=1e-5
    )


@pytest.mark.parametrize("observations", [[], [0.5, 0.5, 2.0]])
def test_draws_have_no_truncation_error(observations):
    """With two atoms kept, ties among draws still follow the Chinese restaurant."""
    options, prior = {"truncation": 2, "sample_shape": 40_000}, bnp.PitmanYor(1.0, 0.6)
    if observations:
        measure = processes.posterior_measure(KEY, observations, dist.Normal(), 1.0, 0.6, **options)
    else:
        measure = processes.random_measure(KEY, dist.Normal(), 1.0, 0.6, **options)
    draws = np.asarray(jax.jit(lambda measure: measure.sample(jax.random.key(1), 4))(measure)).T
    rows = np.column_stack([np.tile(observations, (len(draws), 1)), draws])
    partitions = oracles.partitions(rows.shape[1])
    pmf = np.exp([oracles.log_prior(prior, row) for row in partitions])
    if observations:
        pmf *= (partitions[:, :3] == [0, 0, 1]).all(1)
    assert_matches_pmf(oracles.partition_index(rows), pmf)
    assert_matches_cdf(draws[~np.isin(draws[:, -1], observations), -1], stats.norm.cdf)


def test_a_batched_vector_base_under_vmap():
    base = dist.Normal(np.array([[0.0, 10.0], [20.0, 30.0], [40.0, 50.0]]), 1).to_event(1)

    def draw(key, concentration):
        measure = processes.random_measure(key, base, concentration, 0.2, truncation=5)
        return measure, measure.sample(jax.random.fold_in(key, 9), (4,))

    measure, draws = jax.jit(jax.vmap(draw))(jax.random.split(KEY, 2000), np.linspace(0.1, 9, 2000))
    assert measure.atoms.shape == (2000, 3, 5, 2) and draws.shape == (2000, 4, 3, 2)
    totals = np.logaddexp(logsumexp(measure.log_weights, -1), measure.log_leftover)
    np.testing.assert_allclose(totals, 0, atol=1e-5)
    assert_mean(draws[:, -1] - base.mean, 0)


def test_a_discrete_base():
    measure = processes.random_measure(
        KEY, dist.Poisson(2.0), 1.0, truncation=2, sample_shape=20_000
    )
    assert_mean(measure.cdf(1.5), stats.poisson(2).cdf(1))


@pytest.mark.parametrize(
    ("observations", "base", "discount", "error", "message"),
    [
        ([1.0], stats.norm(), 0, TypeError, "base must be"),
        ([1.0, np.nan], dist.Normal(), 0, ValueError, "observations must be finite"),
        ([[1.0, 2.0]], dist.Normal(), 0, ValueError, "observations .* shape"),
        (["a"], dist.Normal(), 0, TypeError, "observations must be numbers"),
        ([1, 1], dist.Poisson(1.0), 0.5, ValueError, "discount must be 0"),
    ],
)
def test_bad_arguments_are_named(observations, base, discount, error, message):
    with pytest.raises(error, match=message):
        processes.posterior_measure(KEY, observations, base, 1.0, discount, truncation=3)
