"""Statistical assertions with one declared false-alarm rate.

Seeds are fixed. A right implementation fails any one assertion with probability 1e-5, so a
suite of up to 1,000 of them raises a false alarm on under 1% of new platforms or JAX versions.
"""

import numpy as np
from scipy import stats

FALSE_ALARM_RATE = 1e-5
MAX_STANDARD_ERRORS = stats.norm.isf(FALSE_ALARM_RATE / 2)


def assert_matches_pmf(draws, pmf):
    """Chi-squared test of independent integer draws; outcomes expected under 10 times pool."""
    draws, pmf = np.ravel(draws), np.asarray(pmf, float)
    observed = np.bincount(draws, minlength=len(pmf))
    assert len(observed) == len(pmf), "a draw lies past the end of the pmf"
    assert not observed[pmf == 0].any(), "an impossible outcome was drawn"
    expected = len(draws) * pmf / pmf.sum()
    order = np.argsort(expected)
    pooled = max((expected < 10).sum(), np.searchsorted(np.cumsum(expected[order]), 10) + 1)
    observed, expected = (
        np.append(counts[order[pooled:]], counts[order[:pooled]].sum())
        for counts in (observed, expected)
    )
    assert len(expected) > 1, "too few draws, or too concentrated a pmf, to test anything"
    p_value = stats.chisquare(observed, expected).pvalue
    assert p_value > FALSE_ALARM_RATE, f"draws do not follow the pmf: p = {p_value:.2g}"


def assert_matches_cdf(draws, cdf):
    """Kolmogorov-Smirnov test of independent draws."""
    p_value = stats.kstest(np.ravel(draws).astype(float), cdf).pvalue
    assert p_value > FALSE_ALARM_RATE, f"draws do not follow the cdf: p = {p_value:.2g}"


def assert_mean(draws, expected, expected_error=0.0):
    """t-test of independent draws, such as the means of chains, against a reference value."""
    draws = np.ravel(draws).astype(float)
    error = np.hypot(stats.sem(draws), expected_error)
    limit = stats.t.isf(FALSE_ALARM_RATE / 2, len(draws) - 1)
    assert abs(draws.mean() - expected) < limit * error, (
        f"mean {draws.mean():.5g} +- {error:.2g} is not {expected:.5g}"
    )
