"""Where a user asks the chains to start."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from jaxbnp.parameters import as_count
from jaxbnp.runner.plan import Plan
from jaxbnp.runner.record import Record


class Start(NamedTuple):
    num_clusters: int  # 0 if the sampler is to choose
    labels: np.ndarray | None = None  # [n] or [chains, n], numbered from 0

    @property
    def num_chains(self) -> int | None:
        return len(self.labels) if self.labels is not None and self.labels.ndim == 2 else None

    @property
    def code(self) -> int:
        """As `chain.start` takes it."""
        return self.num_clusters if self.labels is None else -1

    def fill(self, record: Record, plan: Plan) -> None:
        if self.num_chains not in (None, plan.num_chains):
            raise ValueError(
                f"start has labels for {self.num_chains} chains, "
                f"but num_chains is {plan.num_chains}"
            )
        plan.check_working_memory(num_slots := plan.slots_for(self.num_clusters))
        record.arrays["num_slots"][:] = num_slots
        if self.labels is not None:
            record.arrays["state/labels"][:] = self.labels


def _renumbered(labels: np.ndarray) -> np.ndarray:
    if (labels != labels).any() or (labels.dtype == object and None in labels):
        raise ValueError("start has a missing label; every row needs one")
    return np.unique(labels, return_inverse=True)[1]


def read_start(start: Any, num_rows: int, most_clusters: int) -> Start:
    if start is None:
        return Start(0)
    if isinstance(start, numbers.Number | str):
        result = Start(min(as_count("start", start), num_rows))
    else:
        labels = np.asarray(start)
        if labels.ndim not in (1, 2) or labels.shape[-1] != num_rows or not labels.size:
            raise ValueError(
                f"start must be a number of clusters, or labels of shape [{num_rows}] or "
                f"[chains, {num_rows}]; got shape {labels.shape}"
            )
        labels = np.apply_along_axis(_renumbered, -1, labels)
        result = Start(int(labels.max()) + 1, labels)
    if result.num_clusters > most_clusters:
        raise ValueError(
            f"start has {result.num_clusters} clusters, but max_clusters and the prior allow "
            f"at most {most_clusters}"
        )
    return result
