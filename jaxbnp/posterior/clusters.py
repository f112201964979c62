"""The table of the point partition's clusters."""

from typing import Any

import numpy as np

from jaxbnp.families import Family
from jaxbnp.posterior.partitions import overlaps_by_draw
from jaxbnp.posterior.predictive import Predictive
from jaxbnp.posterior.report import Report
from jaxbnp.tables import Table


def interval(values: np.ndarray, mass: float) -> np.ndarray:
    """The central interval along the first axis."""
    if not 0 < mass < 1:
        raise ValueError(f"mass must be between 0 and 1, got {mass}")
    return np.quantile(values, [(1 - mass) / 2, (1 + mass) / 2], axis=0)


def matched_draws(labels: np.ndarray, predictive: Predictive) -> tuple[np.ndarray, dict[str, Any]]:
    """Weights [draws, clusters] and parameters [draws * clusters, ...] for those of `labels`.

    In each draw a cluster gets the parameters of the component that holds most of its rows, and
    the weight of all components whose rows are mostly its own.
    """
    overlaps = overlaps_by_draw(labels, predictive.draws.labels, predictive.num_slots)
    measures, width = predictive.measures(), overlaps.shape[2]
    weights = np.exp(measures.log_weights[:, : predictive.num_slots, None])
    totals = (weights * (overlaps.argmax(2)[..., None] == np.arange(width))).sum(1)
    draws = np.arange(len(overlaps)).repeat(width)
    return totals, predictive.components(measures, draws, overlaps.argmax(1).ravel())


def cluster_table(
    labels: np.ndarray, predictive: Predictive, family: Family, table: Table, mass: float
) -> Report:
    weights, components = matched_draws(labels, predictive)
    entries = {("weight", None): weights.ravel(), **family.entries(components, table)}
    draws = np.stack(list(entries.values()), -1).reshape(*weights.shape, -1)
    statistics = np.stack([np.median(draws, 0), *interval(draws, mass)], -1).tolist()
    return Report(
        {
            (cluster, *name): {
                "size": size,
                **dict(zip(("median", "lower", "upper"), values, strict=True)),
            }
            for cluster, size in enumerate(np.bincount(labels).tolist())
            for name, values in zip(entries, statistics[cluster], strict=True)
        },
        ("cluster", "parameter", "column"),
    )
