import math

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from jaxbnp.numerics.special import log_rising, quick_log1p

compiled_log_rising = jax.jit(log_rising)


@given(log_x=st.floats(-12, 18), steps=st.integers(0, 2000))
def test_log_rising_is_a_sum_of_logs(log_x, steps):
    x = math.exp(log_x)
    expected = np.log(x + np.arange(steps)).sum()
    np.testing.assert_allclose(compiled_log_rising(x, steps), expected, rtol=2e-6, atol=1e-5)


def test_log_rising_takes_half_steps_from_large_arguments():
    np.testing.assert_allclose(log_rising(1e6, 0.5), math.log(1e3), rtol=1e-6)


def test_log_rising_reaches_float64_precision():
    with jax.enable_x64():
        np.testing.assert_allclose(log_rising(10.0, 3), math.log(10 * 11 * 12), rtol=1e-14)


def test_quick_log1p_has_float32_accuracy():
    x = np.float32([0, *np.geomspace(1e-30, 1e36, 5000), *-np.geomspace(1e-30, 0.9999, 5000)])
    np.testing.assert_allclose(jax.jit(quick_log1p)(x), np.log1p(x.astype(float)), rtol=4e-7)
