import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

from jaxbnp.posterior import expected_loss, partitions, point_partition
from tests import oracles

EVERY_PARTITION = oracles.partitions(6)


def noisy_draws(seed, num_rows, num_draws):
    rng = np.random.default_rng(seed)
    is_noise = rng.random((num_draws, num_rows)) < rng.uniform(0.1, 0.6)
    return np.where(is_noise, rng.integers(4, size=is_noise.shape), rng.integers(3, size=num_rows))


@given(seed=st.integers(0, 10**6))
def test_losses_match_their_definitions(seed):
    labels, draw = noisy_draws(seed, 30, 2)
    information = (
        entropy(np.bincount(labels))
        + entropy(np.bincount(draw))
        - 2 * mutual_info_score(labels, draw)
    )
    np.testing.assert_allclose(
        expected_loss(labels, draw[None]), information / np.log(2), atol=1e-12
    )
    disagreement = np.mean((labels[:, None] == labels) != (draw[:, None] == draw))
    np.testing.assert_allclose(
        expected_loss(labels, draw[None], "binder"), disagreement, atol=1e-12
    )


@pytest.mark.parametrize("loss", partitions.LOSSES)
@pytest.mark.parametrize("seed", range(10))
def test_the_search_finds_the_best_of_all_partitions(loss, seed):
    draws = noisy_draws(seed, 6, 40)
    best = min(expected_loss(each, draws, loss) for each in EVERY_PARTITION if each.max() < 4)
    np.testing.assert_allclose(expected_loss(point_partition(draws, loss), draws, loss), best)


def test_labels_go_by_size_and_doubtful_rows_are_marked():
    draws = np.array([[0, 0, 1, 1, 1, 1]] * 3 + [[1, 1, 1, 0, 0, 0]])
    np.testing.assert_array_equal(labels := point_partition(draws), [1, 1, 0, 0, 0, 0])
    np.testing.assert_array_equal(partitions.uncertainty(labels, draws), [0, 0, 0.25, 0, 0, 0])


@pytest.mark.parametrize("names", [[-1, 0], [2.0, 7.5], ["a", "b"]])
def test_labels_may_be_of_any_kind(names):
    draws = np.array(names)[[[0, 0, 1, 1, 1], [1, 1, 0, 0, 0]]]
    assert expected_loss(draws[0], draws) == pytest.approx(0)
    np.testing.assert_array_equal(point_partition(draws), [1, 1, 0, 0, 0])


def test_co_clustering():
    draws = noisy_draws(0, 20, 100)
    expected = (draws[:, None] == draws[..., None]).mean(0)
    np.testing.assert_allclose(partitions.co_clustering(draws), expected, atol=1e-6)
