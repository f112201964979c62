import math

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import poch

import jaxbnp as bnp
from jaxbnp import processes
from tests import oracles
from tests.significance import assert_matches_pmf, assert_mean

KEY = jax.random.key(0)
PARAMETERS = np.array([[1.5, 0.0], [0.01, 0.0], [1.0, 0.5], [-0.7, 0.8], [30.0, 0.2]])

exact_construction = pytest.mark.parametrize(
    "draw", [processes.chinese_restaurant, processes.stick_breaking_partition]
)


def assert_follows(labels, pmf):
    indices = oracles.partition_index(labels)
    np.testing.assert_array_equal(labels, oracles.partitions(labels.shape[-1])[indices])
    assert_matches_pmf(indices, pmf)


@exact_construction
def test_small_partitions_follow_the_exact_pmf(draw):
    labels = np.asarray(draw(KEY, *PARAMETERS.T, num_customers=6, sample_shape=50_000))
    for index, parameters in enumerate(PARAMETERS):
        log_pmf = [
            oracles.log_prior(bnp.PitmanYor(*parameters), row) for row in oracles.partitions(6)
        ]
        assert_follows(labels[:, index], np.exp(log_pmf))


@exact_construction
def test_large_partitions_under_vmap(draw):
    def draw_many(concentration, discount):
        keys = jax.random.split(KEY, 6000)
        return jax.vmap(lambda key: draw(key, concentration, discount, num_customers=200))(keys)

    for labels, (a, d) in zip(
        np.asarray(jax.jit(jax.vmap(draw_many))(*PARAMETERS.T)), PARAMETERS, strict=True
    ):
        assert_matches_pmf(labels.max(1) + 1, bnp.PitmanYor(a, d).num_clusters_pmf(200))
        # Customers are exchangeable, so the last two meet as often as the first two.
        assert_matches_pmf((labels[:, -1] == labels[:, -2]).astype(int), [a + d, 1 - d])


@exact_construction
def test_a_million_customers_have_the_power_law_of_their_discount(draw):
    labels = np.asarray(draw(KEY, 5.0, 0.7, num_customers=10**6))
    np.testing.assert_array_equal(labels, processes.canonical_labels(labels))
    # Of many tables, the shares of sizes 1, 2, 3 and more tend to d (1 - d)_{j-1} / j!.
    shares = [0.7 * poch(0.3, size - 1) / math.factorial(size) for size in (1, 2, 3)]
    assert_matches_pmf(np.minimum(np.bincount(labels), 4), [0, *shares, 1 - sum(shares)])


@pytest.mark.parametrize(("a", "parts"), [(2.0, 4), (0.3, 40)])
def test_finite_dirichlet_follows_its_exact_pmf(a, parts):
    labels = processes.finite_dirichlet_partition(
        KEY, a, num_components=parts, num_customers=6, sample_shape=50_000
    )
    pmf = [
        math.perm(parts, row.max() + 1) * poch(a / parts, np.bincount(row)).prod()
        for row in oracles.partitions(6)
    ]
    assert_follows(np.asarray(labels), pmf)


def test_finite_dirichlet_has_its_published_mean():
    labels = processes.finite_dirichlet_partition(
        KEY, 10.0, num_components=1000, num_customers=500, sample_shape=5000
    )
    assert_mean(labels.max(1) + 1, 39.0395)


@exact_construction
def test_smallest_shapes(draw):
    np.testing.assert_array_equal(draw(KEY, -0.3, 0.5, num_customers=1), [0])
    assert draw(KEY, 1.0, num_customers=3, sample_shape=(0,)).shape == (0, 3)


@given(st.lists(st.integers(-5, 5), min_size=8, max_size=8))
def test_canonical_labels(labels):
    order = list(dict.fromkeys(labels))
    assert processes.canonical_labels(np.array(labels)).tolist() == [*map(order.index, labels)]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"concentration": -1.0}, ValueError, "concentration"),
        ({"discount": 1.0}, ValueError, "discount"),
        ({"num_customers": 0}, ValueError, "num_customers"),
        ({"num_customers": 10**10}, ValueError, "num_customers must be at most"),
        ({"sample_shape": 1.5}, TypeError, "sample_shape"),
    ],
)
@exact_construction
def test_bad_arguments_are_named(draw, options, error, message):
    with pytest.raises(error, match=message):
        draw(KEY, **{"concentration": 1.0, "num_customers": 5} | options)
