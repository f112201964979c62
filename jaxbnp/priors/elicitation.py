"""Choosing a process's concentration and truncation from what is wanted of them."""

import bisect
import math
from typing import Any

import numpy as np
import scipy

from jaxbnp.parameters import as_count, as_real, require
from jaxbnp.priors.cluster_counts import moments, summation_rule
from jaxbnp.priors.pitman_yor import PitmanYor

_MAX_TRUNCATION = 10**18


def concentration_for(expected_clusters: Any, n: int, discount: Any = 0.0) -> Any:
    """The concentration under which `n` rows form `expected_clusters` clusters on average."""
    n, wanted = as_count("n", n, minimum=2), as_real("expected_clusters", expected_clusters)
    require("expected_clusters", wanted, lambda k: (k > 1) & (k < n), f"between 1 and n = {n}")

    def solve(wanted: float, discount: float) -> float:
        def excess(log_sum: float) -> float:
            return moments(math.exp(log_sum) - discount, discount, n)[0] - wanted

        return math.exp(scipy.optimize.brentq(excess, -300, 300, xtol=1e-14)) - discount

    return np.vectorize(solve, [float])(wanted, PitmanYor.fixed(1.0, discount).discount)[()]


def truncation_for(
    error: Any, concentration: Any, discount: Any = 0.0, *, n: int | None = None
) -> Any:
    """The fewest sticks T that bring the error of truncating below `error`.

    Without `n` the error is the expected mass beyond T sticks, m_T = prod_{j=1..T} (a + j d) /
    (a + j d + 1 - d). With `n` it is 4 n m_{T-1}, a bound on the L1 distance between the laws of
    n rows under the process and under T weights of which the last takes what is left.
    """
    prior, error = PitmanYor.fixed(concentration, discount), as_real("error", error)
    require("error", error, lambda error: (error > 0) & (error < 1), "between 0 and 1")
    factor, num_spare = (1, 0) if n is None else (4 * as_count("n", n), 1)

    def solve(error: float, a: float, d: float) -> int:
        def suffices(num_sticks: int) -> bool:
            nodes, weights = summation_rule(num_sticks)
            # The margin settles exact ties, which round numbers give, as not below.
            return weights @ np.log1p((1 - d) / (a + nodes * d)) > math.log(factor / error) + 1e-11

        if not suffices(_MAX_TRUNCATION):
            raise ValueError(f"error={error} needs over 1e18 sticks at discount {d}")
        return bisect.bisect_left(range(_MAX_TRUNCATION), True, key=suffices) + num_spare

    counts = np.vectorize(solve, [np.int64])(error, prior.concentration, prior.discount)
    return counts if counts.ndim else int(counts)
