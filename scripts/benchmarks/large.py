"""Benchmarks on many rows: finding the clusters, memory, growth with the rows, and cores."""

import functools
import os
import time

import numpy as np
from sklearn.metrics import adjusted_rand_score

import jaxbnp as bnp
from benchmarks import workloads
from benchmarks.timing import in_new_process, print_header, print_row, timed

UNEQUAL = [0.3, 0.2, 0.15, 0.1, 0.1, 0.08, 0.04, 0.02, 0.009, 0.001]
fit = functools.partial(bnp.fit, progress=False)


def _recovery(data: np.ndarray, truth: np.ndarray, num_chains: int, **options: int) -> list[str]:
    fit(data, num_chains=1, num_warmup=0, num_samples=1)
    posterior, seconds = timed(lambda: fit(data, num_chains=num_chains, num_samples=1, **options))
    rarest = truth == np.bincount(truth).argmin()
    scores = [adjusted_rand_score(truth, labels) for labels in posterior.final_labels]
    found = [
        np.mean((labels == np.bincount(labels[rarest]).argmax()) != rarest) < rarest.mean() / 10
        for labels in posterior.final_labels
    ]
    counts = f"{posterior.num_clusters.min()} to {posterior.num_clusters.max()}"
    return [
        f"{seconds / num_chains:.2f}",
        f"{min(scores):.3f}",
        counts,
        f"{sum(found)} of {num_chains}",
    ]


def report_recovery() -> None:
    """Ten separated clusters among 100,000 rows, under the default model."""
    print_header(
        "Columns",
        "Weights",
        "Start",
        "Sweeps",
        "Seconds a chain",
        "Least ARI",
        "Clusters",
        "Rarest found",
    )
    for num_columns, weights, runs in [
        (10, None, [(None, 4, 16), (None, 32, 16), (1, 32, 16), (50, 64, 16)]),
        (10, UNEQUAL, [(None, 32, 4), (1, 32, 4)]),
        (2, UNEQUAL, [(None, 16, 4), (None, 128, 4), (50, 128, 4)]),
        (50, None, [(None, 1, 2)]),
        (50, UNEQUAL, [(None, 12, 2)]),
    ]:
        data, truth = workloads.separated(100_000, num_columns, weights)
        for start, num_sweeps, num_chains in runs:
            cells = _recovery(data, truth, num_chains, start=start, num_warmup=num_sweeps - 1)
            print_row(
                num_columns,
                "unequal" if weights else "equal",
                start or "default",
                num_sweeps,
                *cells,
            )


def _sweep_seconds(num_rows: int, num_columns: int, num_chains: int) -> float:
    data, truth = workloads.separated(num_rows, num_columns)
    run = functools.partial(fit, data, start=truth, num_chains=num_chains, num_warmup=0)
    run(num_samples=1)
    count = max(2, 10**6 // num_rows)
    short, long = (timed(functools.partial(run, num_samples=each))[1] for each in (1, 1 + count))
    return (long - short) / count / num_chains


def report_scaling() -> None:
    """A sweep with a split-merge pass, as in the first sweeps of a fit; and the peak memory."""
    print_header("Rows", "Columns", "Chains", "Nanoseconds a row", "Peak GiB")
    for shape in [(10**5, 2, 1), (10**6, 2, 1), (10**7, 2, 1), (10**6, 10, 4)]:
        seconds, peak = in_new_process(_sweep_seconds, *shape)
        print_row(f"{shape[0]:,}", *shape[1:], f"{1e9 * seconds / shape[0]:.0f}", f"{peak:.2f}")


def _wall_seconds(num_cores: int) -> list[float]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:num_cores])
    seconds = []
    for data, num_chains, num_samples in [
        (workloads.galaxies()[0], 1024, 1000),
        (workloads.separated(10_000, 4)[0], 4, 1500),
    ]:
        run = functools.partial(fit, data, num_chains=num_chains, num_warmup=0)
        run(num_samples=1)
        start = time.perf_counter()
        run(num_samples=num_samples)
        seconds.append(time.perf_counter() - start)
    return seconds


def report_cores() -> None:
    """Wall seconds of the same fit on one core and on two."""
    (one, _), (two, _) = (in_new_process(_wall_seconds, count) for count in (1, 2))
    print_header("Fit", "One core", "Two cores", "Ratio")
    for name, slow, quick in zip(
        ("collapsed, 82 x 1", "blocked, 10,000 x 4"), one, two, strict=True
    ):
        print_row(name, f"{slow:.1f}", f"{quick:.1f}", f"{slow / quick:.2f}")
