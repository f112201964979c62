import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

from jaxbnp.numerics import categorical
from tests.significance import assert_matches_pmf

WORDS = np.random.default_rng(0).integers(2**32, size=2_000_000, dtype=np.uint32)


@functools.partial(jax.jit, static_argnums=2)
def draw(words, log_weights, group):
    def offer(result, options):
        return categorical.offer(words, result, *options), None

    firsts = jnp.arange(1, len(log_weights), group)
    start = categorical.first_option(jnp.full(len(words), log_weights[0]), 0)
    return jax.lax.scan(offer, start, (firsts, log_weights[1:].reshape(-1, group, 1)))[0].choice


@pytest.mark.parametrize("offset", [0, -1000])
@pytest.mark.parametrize("impossible", [[], [0, 1, 2, 3, 4, 7], [2, 5, 6, 7, 8, 16]])
def test_draws_follow_the_weights_across_groups(offset, impossible):
    log_weights = offset + np.random.default_rng(0).normal(size=17)
    log_weights[impossible] = -np.inf
    assert_matches_pmf(draw(WORDS, log_weights, 4), softmax(log_weights))


@pytest.mark.parametrize("group", [1, 4, 8])
@pytest.mark.parametrize("slope", [0, 0.1])
def test_many_options_use_up_no_randomness(group, slope):
    log_weights = slope * np.arange(193.0)
    assert_matches_pmf(draw(WORDS, log_weights, group), softmax(log_weights))
