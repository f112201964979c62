import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import digamma, gammaln, polygamma

import jaxbnp as bnp
from jaxbnp.priors import concentration_for, truncation_for
from tests import oracles


def test_published_values():
    assert bnp.DirichletProcess(10).expected_clusters(500) == pytest.approx(39.8168, abs=5e-5)
    assert bnp.PitmanYor(1, 0.5).expected_clusters(1000) == pytest.approx(69.392, abs=5e-4)
    pmfs = bnp.PitmanYor(1.2, [0, 0.8]).num_clusters_pmf(500)
    np.testing.assert_allclose(pmfs[:, 10], [0.0984448739, 2.56237264e-5], rtol=2e-9)
    assert concentration_for(5, 100, discount=0.5) == pytest.approx(-0.355985, abs=5e-7)
    np.testing.assert_array_equal(truncation_for(1e-3, 1, [0, 0.25, 0.5]), [10, 54, 2998])


@given(discount=st.floats(0, 0.99), excess=st.floats(1e-6, 1e6), n=st.integers(1, 6))
def test_the_law_of_the_count_matches_enumeration(discount, excess, n):
    prior, partitions = bnp.PitmanYor(excess - discount, discount), oracles.partitions(n)
    counts, pmf = (
        partitions.max(1) + 1,
        np.exp([oracles.log_prior(prior, row) for row in partitions]),
    )
    np.testing.assert_allclose(prior.num_clusters_pmf(n), np.bincount(counts, pmf), rtol=1e-7)
    np.testing.assert_allclose(prior.expected_clusters(n), pmf @ counts, rtol=1e-8)
    np.testing.assert_allclose(
        prior.num_clusters_variance(n), pmf @ (counts - pmf @ counts) ** 2, atol=1e-7
    )


@pytest.mark.parametrize(("concentration", "discount"), [(1, 0), (300, 1e-9), (-0.2, 0.3)])
def test_pmf_and_moments_agree_for_100_000_rows(concentration, discount):
    prior, n = bnp.PitmanYor(concentration, discount), 100_000
    pmf, counts = prior.num_clusters_pmf(n), np.arange(n + 1)
    found = pmf.sum(), pmf @ counts, pmf @ (counts - pmf @ counts) ** 2
    np.testing.assert_allclose(
        found, [1, prior.expected_clusters(n), prior.num_clusters_variance(n)], rtol=1e-8
    )


@pytest.mark.parametrize("n", [10**12, 10**100])
def test_moments_at_any_size(n):
    prior, mean = bnp.DirichletProcess(2), 2 * (digamma(2.0 + n) - digamma(2))
    assert prior.expected_clusters(n) == pytest.approx(mean, rel=1e-9)
    assert prior.num_clusters_variance(n) == pytest.approx(mean - 4 * polygamma(1, 2), rel=1e-9)
    limit = np.exp(gammaln(2) - gammaln(1.5)) * 2 * float(n) ** 0.5 - 2
    assert bnp.PitmanYor(1, 0.5).expected_clusters(n) == pytest.approx(limit, rel=1e-8)


def test_the_mean_takes_traced_parameters():
    def mean(concentration, discount):
        return bnp.PitmanYor(concentration, discount).expected_clusters(200)

    a, d = np.array([3.0, 1.0, -0.2]), np.array([0.0, 3e-7, 0.7])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(mean, 1)))(a, d)
    np.testing.assert_allclose(values, mean(a, d), rtol=1e-5)
    np.testing.assert_allclose(slopes, (mean(a, d + 1e-6) - mean(a, d)) / 1e-6, rtol=1e-3)


@given(share=st.floats(0.001, 0.999), n=st.integers(2, 10**6), discount=st.floats(0, 0.6))
def test_concentration_for_inverts_the_mean(share, n, discount):
    wanted = 1 + share * (n - 1)
    prior = bnp.PitmanYor(concentration_for(wanted, n, discount), discount)
    assert prior.expected_clusters(n) == pytest.approx(wanted, rel=1e-7)


@given(
    error=st.floats(1e-4, 0.5), a=st.floats(0.01, 30), d=st.floats(0, 0.25), n=st.integers(1, 100)
)
def test_truncation_for_is_the_first_to_meet_the_bound(error, a, d, n):
    truncation = truncation_for(error, a, d, n=n)
    rest = a + d * np.arange(1, truncation)
    bounds = 4 * n * np.cumulative_prod(rest / (rest + 1 - d), include_initial=True)
    assert bounds[-1] < error <= bounds[-2] * (1 + 1e-9)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: bnp.DirichletProcess().expected_clusters(0), ValueError, "n must be"),
        (lambda: bnp.DirichletProcess().num_clusters_pmf(2.5), TypeError, "n must be"),
        (lambda: bnp.PitmanYor(1, 0.9).num_clusters_pmf(10**6), ValueError, "too large"),
        (lambda: bnp.DirichletProcess().log_eppf([2, -1]), ValueError, "sizes"),
        (lambda: bnp.DirichletProcess().log_eppf([0.5]), ValueError, "sizes"),
        (lambda: concentration_for(11, 10), ValueError, "expected_clusters"),
        (lambda: concentration_for(5, 10, 1.5), ValueError, "discount"),
        (lambda: truncation_for(0, 1), ValueError, "error must be"),
        (lambda: truncation_for(1e-6, 1, 0.9), ValueError, "over 1e18 sticks"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
