"""Whether chains agree, and how much they know. A trace is an array [chains, samples].

References: Vehtari and others (2021) for ranks, and Margossian and others (2024) for nested R-hat.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy

MAX_R_HAT, MAX_NESTED_R_HAT, MIN_EFFECTIVE_SIZE = 1.05, 1.01, 400
_MIN_SAMPLES = 4


def _normal_scores(trace: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(trace, return_inverse=True, return_counts=True)
    ranks = counts.cumsum() - (counts - 1) / 2
    return scipy.special.ndtri((ranks - 3 / 8) / (trace.size + 1 / 4))[inverse].reshape(trace.shape)


def _is_constant(trace: np.ndarray) -> bool:
    return bool(trace.min() == trace.max())


def r_hat(trace: np.ndarray) -> float:
    """Split R-hat: the largest of those of the values, their ranks, and their folded ranks.

    It is 1 for a constant trace, infinite for chains that are constant apart, and NaN for fewer
    than four samples.
    """
    from numpyro.diagnostics import split_gelman_rubin

    trace = np.asarray(trace, float)
    if trace.shape[1] < _MIN_SAMPLES:
        return math.nan
    if _is_constant(trace):
        return 1.0
    versions = (
        trace - trace.mean(),
        _normal_scores(trace),
        _normal_scores(abs(trace - np.median(trace))),
    )
    with np.errstate(all="ignore"):
        values = [split_gelman_rubin(each) for each in versions if not _is_constant(each)]
    return float(np.where(np.greater(values, 1e6), np.inf, values).max())


def nested_r_hat(trace: np.ndarray, num_superchains: int) -> float:
    """Whether groups of chains have forgotten the start that each group shares.

    Chain c is in group c mod `num_superchains`. It needs no long chains, only two in each group.
    """
    size = len(trace) // num_superchains
    if size < 2 or num_superchains < 2:
        return math.nan
    groups = np.asarray(trace[: size * num_superchains], float).reshape(size, num_superchains, -1)
    if _is_constant(groups):
        return 1.0
    groups = _normal_scores(groups)
    within = groups.mean(2).var(0, ddof=1).mean()
    if groups.shape[2] > 1:
        within += groups.var(2, ddof=1).mean()
    between = groups.mean((0, 2)).var(ddof=1)
    return math.sqrt(1 + between / within) if within > 1e-12 * between else math.inf


def effective_size(trace: np.ndarray) -> float:
    """Of the mean. Chains that disagree earn little; a constant trace counts in full."""
    from numpyro.diagnostics import effective_sample_size

    trace = np.asarray(trace, float)
    if trace.shape[1] < _MIN_SAMPLES:
        return math.nan
    if _is_constant(trace):
        return float(trace.size)
    size = effective_sample_size((trace - trace.mean()) / trace.std())
    return float(min(size, trace.size) if size > 0 else trace.size)


class Diagnosis(NamedTuple):
    r_hat: float
    nested_r_hat: float
    ess: float

    @classmethod
    def of(cls, trace: np.ndarray, num_superchains: int) -> "Diagnosis":
        return cls(r_hat(trace), nested_r_hat(trace, num_superchains), effective_size(trace))

    def failure(self) -> str | None:
        if math.isnan(self.r_hat):
            return "too few samples to judge"
        if self.r_hat >= MAX_R_HAT:
            return f"R-hat {self.r_hat:.3f}, not under {MAX_R_HAT}"
        if self.nested_r_hat >= MAX_NESTED_R_HAT:
            return f"nested R-hat {self.nested_r_hat:.3f}, not under {MAX_NESTED_R_HAT}"
        if self.ess < MIN_EFFECTIVE_SIZE:
            return f"effective size {self.ess:.0f}, under {MIN_EFFECTIVE_SIZE}"
        return None


def scalar_traces(traces: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With one trace `name[i]` for each entry of a vector."""
    return {
        name + "".join(f"[{i}]" for i in index): trace[:, :, *index]
        for name, trace in traces.items()
        for index in np.ndindex(trace.shape[2:])
    }


def diagnose(traces: Mapping[str, np.ndarray], num_superchains: int) -> dict[str, Diagnosis]:
    traces = scalar_traces(traces)
    # A partition that never changes still gives its entropy and log joint some rounding noise,
    # which may stay the same within a chain for good.
    for name in {"entropy", "log_joint"} & traces.keys():
        trace = traces[name]
        if np.ptp(trace) <= 1e-5 * (1 + np.abs(trace).max()) and np.ptp(traces["entropy"]) < 1e-6:
            traces[name] = np.zeros_like(trace)
    return {name: Diagnosis.of(trace, num_superchains) for name, trace in traces.items()}


def failures(diagnoses: Mapping[str, Diagnosis]) -> list[str]:
    return [f"{name} has {text}" for name, each in diagnoses.items() if (text := each.failure())]
