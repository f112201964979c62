import numpy as np
import pytest
from scipy.signal import lfilter

from jaxbnp import diagnostics


def autoregression(correlation, shape):
    noise = np.random.default_rng(0).normal(size=(shape[0], shape[1] + 200))
    return lfilter([1], [1, -correlation], noise)[:, 200:]


def verdict(trace, num_superchains=16):
    return diagnostics.Diagnosis.of(trace, num_superchains).failure()


def test_mixing_chains_pass_with_the_right_effective_size():
    trace = autoregression(0.8, (64, 2000))
    assert verdict(trace) is None
    np.testing.assert_allclose(diagnostics.effective_size(trace), trace.size / 9, rtol=0.1)


def test_they_agree_with_arviz():
    import arviz

    trace = autoregression(0.9, (4, 300)) + np.arange(4)[:, None]
    np.testing.assert_allclose(diagnostics.r_hat(trace), arviz.rhat(trace), rtol=0.02)


def test_a_constant_trace_passes():
    assert diagnostics.Diagnosis.of(np.full((64, 50), 3), 16) == (1, 1, 3200)


@pytest.mark.parametrize("noise", [0, 1])
def test_chains_stuck_apart_fail_even_if_every_superchain_has_both_kinds(noise):
    trace = 5 * (np.arange(64) >= 48)[:, None] + noise * autoregression(0, (64, 100))
    assert diagnostics.nested_r_hat(trace, 16) < 1.01
    assert verdict(trace).startswith("R-hat")


def test_one_stuck_chain_among_hundreds_fails():
    trace = autoregression(0, (256, 100))
    trace[7] -= 30
    assert verdict(trace).startswith("R-hat")


def test_chains_of_different_widths_fail():
    assert verdict(autoregression(0, (4, 500)) * [[1], [1], [1], [5]], 4).startswith("R-hat")


def test_nested_r_hat_sees_a_remembered_start_in_one_sample():
    fresh = autoregression(0, (4096, 1))
    assert diagnostics.nested_r_hat(fresh, 16) < 1.01
    assert diagnostics.nested_r_hat(fresh + (np.arange(4096) % 2)[:, None] / 2, 16) > 1.01


def test_short_runs_fail_by_name():
    assert verdict(autoregression(0, (4, 50)), 4).startswith("effective size")
    assert verdict(autoregression(0, (4000, 3))) == "too few samples to judge"
