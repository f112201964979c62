import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import jaxbnp as bnp
from tests import oracles
from tests.significance import assert_matches_cdf

log_eppf = jax.jit(lambda prior, sizes: prior.log_eppf(sizes))


@given(discount=st.floats(0, 0.95), excess=st.floats(0.01, 1e4))
def test_partition_probabilities_match_seating_and_sum_to_one(discount, excess):
    prior, partitions = bnp.PitmanYor(excess - discount, discount), oracles.partitions(6)
    sizes = (partitions[..., None] == np.arange(8)[::-1]).sum(1)
    found = np.asarray(log_eppf(prior, sizes))
    np.testing.assert_allclose(
        found, [oracles.log_prior(prior, row) for row in partitions], atol=1e-4
    )
    np.testing.assert_allclose(np.exp(found).sum(), 1, atol=1e-4)


@pytest.mark.parametrize(("a", "d"), [(0.7, 0.0), (-0.3, 0.6)])
def test_weights_given_sizes_are_dirichlet_then_sticks(a, d):
    prior, keys = bnp.PitmanYor(a, d), jax.random.split(jax.random.key(0), 50_000)
    weights = jax.jit(jax.vmap(lambda key: prior.sample_weights(key, np.array([4, 0, 1]), 3)))(keys)
    occupied, fresh, left = (np.asarray(part, float) for part in weights)
    assert (occupied[:, 1] == -np.inf).all()
    # Logits of Beta variables, which are logs of Beta-prime ones, keep both tails apart.
    assert_matches_cdf(np.exp(occupied[:, 2] - occupied[:, 0]), stats.betaprime(1 - d, 4 - d).cdf)
    assert_matches_cdf(np.exp(left[:, 0] - occupied[:, 0]), stats.betaprime(a + 2 * d, 4 - d).cdf)
    for stick in range(3):
        odds = np.exp(fresh[:, stick] - left[:, stick + 1])
        assert_matches_cdf(odds, stats.betaprime(1 - d, a + (3 + stick) * d).cdf)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: bnp.DirichletProcess(0), ValueError, "concentration must be positive"),
        (lambda: bnp.DirichletProcess(np.nan), ValueError, "concentration must be finite"),
        (lambda: bnp.DirichletProcess("1"), TypeError, "concentration"),
        (lambda: bnp.PitmanYor(1, 1), ValueError, "discount"),
        (lambda: bnp.PitmanYor(1, [0.5, -0.1]), ValueError, "discount .* got -0.1"),
        (lambda: bnp.PitmanYor(-0.5, 0.5), ValueError, "concentration must be above -discount"),
    ],
)
def test_bad_parameters_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_only_max_clusters_is_static():
    model = bnp.Mixture(bnp.PitmanYor(2, 0.5), bnp.Gaussian(1, 3, 4, 5), max_clusters=9)
    assert jax.tree.leaves(model) == [2, 0.5, 1, 3, 4, 5]
    assert jax.tree.map(lambda _: None, model).max_clusters == 9


@pytest.mark.parametrize("concentration", [0.5, 1e7])
@pytest.mark.parametrize("sizes", [[10**6], [3, 10**6, 1], [40, 2]])
def test_partition_probability_of_a_dominant_cluster(concentration, sizes):
    prior = bnp.PitmanYor(concentration, 0.3)
    expected = oracles.log_prior(prior, np.repeat(np.arange(len(sizes)), sizes))
    np.testing.assert_allclose(prior.log_eppf(sizes), expected, rtol=1e-5)
