import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

from jaxbnp.numerics import categorical
from jaxbnp.numerics.random import fine_uniform
from tests.significance import assert_matches_pmf


@jax.jit
def draw(uniforms, log_weights):
    result = categorical.first_option(uniforms, log_weights[0], 0)
    for index, group in enumerate(log_weights[1:].reshape(-1, 4, 1)):
        result = categorical.offer(result, 1 + 4 * index, group)
    return result.choice


@pytest.mark.parametrize("offset", [0, -1000])
@pytest.mark.parametrize("impossible", [[], [0, 1, 2, 3, 4, 7], [2, 5, 6, 7, 8, 16]])
def test_draws_follow_the_weights_across_groups(offset, impossible):
    log_weights = offset + np.random.default_rng(0).normal(size=17)
    log_weights[impossible] = -np.inf
    uniforms = fine_uniform(jax.random.key(0), (400_000,)).at[:2].set(jnp.array([2.0**-32, 1]))
    assert_matches_pmf(draw(uniforms, log_weights), softmax(log_weights))


def test_a_rare_first_option_keeps_its_probability():
    log_weights = np.log(np.append(1e-8, np.full(16, 1 / 16)))
    np.testing.assert_array_equal(
        draw(jnp.array([0.99e-8, 1.01e-8]), log_weights) == 0, [True, False]
    )
