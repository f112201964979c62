"""The partition of least expected loss, found from tables of counts and with no n x n matrix.

Both losses have the form sum f(n_h) + sum f(n_k) - 2 sum f(n_kh), over the sizes of the estimate's
clusters, of a draw's, and of their intersections. For the variation of information f(m) is
m log2(m) / n, and for Binder's loss it is m^2 / n^2.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

LOSSES = ("vi", "binder")
# Labels that a search may visit from all its starts together, in each pass.
_WORK = 2 * 10**7
_MIN_STARTS, _MAX_STARTS = 3, 16
_TOLERANCE = 1e-12


def _size_cost(loss: str, num_rows: int) -> Callable[[np.ndarray], np.ndarray]:
    if loss not in LOSSES:
        raise ValueError(f"loss must be 'vi' or 'binder', got {loss!r}")
    if loss == "binder":
        return lambda sizes: np.square(sizes / num_rows)
    return lambda sizes: scipy.special.xlogy(sizes, np.maximum(sizes, 1)) / (num_rows * np.log(2))


def by_size(labels: np.ndarray) -> np.ndarray:
    """Numbered from 0, from the largest cluster down; among equals, by first appearance."""
    _, firsts, inverse, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((firsts, -sizes)))[inverse]


class Memberships:
    """Draws of labels [draws, n], as a sparse matrix from rows to the clusters of all draws."""

    def __init__(self, draws: np.ndarray) -> None:
        self.draws = draws
        counts = draws.max(1).astype(np.int32) + 1
        self.firsts = counts.cumsum(dtype=np.int32) - counts
        columns = np.add(draws.T, self.firsts, dtype=np.int32, order="C").ravel()
        starts = np.arange(
            0, columns.size + 1, len(draws), dtype=np.int32 if columns.size < 2**31 else int
        )
        self.matrix = scipy.sparse.csr_array((np.ones(columns.size), columns, starts))

    def overlaps(self, labels: np.ndarray, width: int) -> np.ndarray:
        """[clusters of all draws, width]: the rows that each shares with each label."""
        by_row, total = (
            self.matrix.indices.reshape(len(labels), -1),
            np.zeros(self.matrix.shape[1] * width),
        )
        step = max(2**20, len(total)) // len(self.draws) + 1
        for first in range(0, len(labels), step):
            cells = (
                by_row[first : first + step] * np.int64(width) + labels[first : first + step, None]
            )
            total += np.bincount(cells.ravel(), minlength=len(total))
        return total.reshape(-1, width)


class _Candidate(NamedTuple):
    labels: np.ndarray
    sizes: np.ndarray
    overlaps: np.ndarray
    loss: float  # but for the term of the draws alone


class _Search:
    """Moves rows, and merges and splits clusters, while that lowers the loss."""

    def __init__(self, memberships: Memberships, loss: str) -> None:
        self._memberships, (self._num_draws, num_rows) = memberships, memberships.draws.shape
        self._cost = _size_cost(loss, num_rows)
        # Binder's loss would set apart every doubtful row. No draw has more clusters than this.
        self._width = int(memberships.draws.max()) + 1

    def _scored(self, labels: np.ndarray, overlaps: np.ndarray) -> _Candidate:
        sizes = np.bincount(labels, minlength=self._width).astype(float)
        loss = self._cost(sizes).sum() - 2 * self._cost(overlaps).sum() / self._num_draws
        return _Candidate(labels, sizes, overlaps, loss)

    def candidate(self, labels: np.ndarray) -> _Candidate:
        labels = labels.astype(int)
        return self._scored(labels, self._memberships.overlaps(labels, self._width))

    def _moved(self, old: _Candidate, rows: np.ndarray, targets: Any) -> _Candidate:
        labels = old.labels.copy()
        labels[rows] = targets
        slots = np.arange(self._width)
        changes = 1.0 * (labels[rows, None] == slots) - (old.labels[rows, None] == slots)
        return self._scored(labels, old.overlaps + self._memberships.matrix[rows].T @ changes)

    def _move_rows(self, old: _Candidate) -> _Candidate:
        """Every row that gains by moving alone moves; if that fails, the half that gain most."""
        options = np.append(np.flatnonzero(old.sizes), np.flatnonzero(old.sizes == 0)[:1])

        def added_loss(shift: int) -> np.ndarray:
            own, shared = (
                self._cost(x + shift + 1) - self._cost(x + shift)
                for x in (old.sizes[options], old.overlaps[:, options])
            )
            return own - 2 / self._num_draws * (self._memberships.matrix @ shared)

        is_own = old.labels[:, None] == options
        changes = np.where(is_own, 0, added_loss(0) - added_loss(-1)[is_own][:, None])
        gains, targets = -changes.min(1), options[changes.argmin(1)]
        rows = np.flatnonzero(gains > _TOLERANCE)
        rows = rows[np.argsort(-gains[rows])]
        while len(rows):
            if (new := self._moved(old, rows, targets[rows])).loss < old.loss - _TOLERANCE:
                return new
            rows = rows[: len(rows) // 2]
        return old

    def _merge(self, old: _Candidate) -> _Candidate:
        best, used = (-_TOLERANCE, 0, 0), np.flatnonzero(old.sizes)
        counts = np.vstack([old.sizes, old.overlaps])[:, used]
        factors = np.append(1, np.full(len(old.overlaps), -2 / self._num_draws))
        for first in range(1, len(used)):
            is_met = counts[:, first] > 0
            own, others = counts[is_met, first, None], counts[is_met, :first]
            changes = factors[is_met] @ (
                self._cost(own + others) - self._cost(own) - self._cost(others)
            )
            best = min(best, (changes.min(), used[first], used[changes.argmin()]))
        _, source, target = best
        return (
            old
            if source == target
            else self._moved(old, np.flatnonzero(old.labels == source), target)
        )

    def _settle(self, candidate: _Candidate) -> _Candidate:
        while True:
            while (merged := self._merge(candidate)) is not candidate:
                candidate = merged
            if (moved := self._move_rows(candidate)) is candidate:
                return candidate
            candidate = moved

    def _split_like(self, old: _Candidate, draw: int) -> _Candidate:
        """Try the largest piece that a draw cuts off each cluster."""
        labels, first = self._memberships.draws[draw], self._memberships.firsts[draw]
        for cluster in np.flatnonzero(old.sizes):
            pieces = old.overlaps[first : first + int(labels.max()) + 1, cluster]
            if np.count_nonzero(pieces) > 1 and not old.sizes.all():
                rows = np.flatnonzero((old.labels == cluster) & (labels == np.argsort(pieces)[-2]))
                old = min(
                    old, self._moved(old, rows, old.sizes.argmin()), key=lambda each: each.loss
                )
        return old

    def run(self) -> np.ndarray:
        draws = self._memberships.draws
        count = min(max(_WORK // draws.size, _MIN_STARTS), _MAX_STARTS, len(draws))
        spaced = np.linspace(0, len(draws) - 1, min(4 * count, len(draws))).astype(int)
        starts = sorted(
            (self.candidate(draws[index]) for index in spaced), key=lambda each: each.loss
        )
        # Moving rows first lets a cluster firm up that a merge would swallow.
        settled = [
            self._settle(self._move_rows(self._move_rows(start))) for start in starts[:count]
        ]
        best = min(*settled, self._settle(self.candidate(0 * draws[0])), key=lambda each: each.loss)
        for index in spaced:
            if (split := self._split_like(best, index)) is not best:
                best = self._settle(split)
        return by_size(best.labels)


def _as_draws(draws: Any) -> np.ndarray:
    """Labels of any kind as small integers from 0."""
    draws = np.asarray(draws)
    if draws.ndim != 2 or not draws.size:
        raise ValueError(f"draws must be labels of shape [draws, rows], got {draws.shape}")
    if draws.dtype.kind == "u" and draws.max() < 256:
        return draws
    return np.array([np.unique(draw, return_inverse=True)[1] for draw in draws], np.int32)


def point_partition(draws: np.ndarray, loss: str = "vi") -> np.ndarray:
    """Labels [n] that minimise the mean loss against `draws` [draws, n], by local search."""
    return _Search(Memberships(_as_draws(draws)), loss).run()


def expected_loss(labels: np.ndarray, draws: np.ndarray, loss: str = "vi") -> float:
    """In bits for "vi"; for "binder", the share of ordered pairs on which two partitions differ."""
    labels, cost = by_size(labels), _size_cost(loss, len(labels))
    overlaps = Memberships(_as_draws(draws)).overlaps(labels, labels.max() + 1)
    shared = cost(overlaps.sum(1)).sum() - 2 * cost(overlaps).sum()
    return float(cost(np.bincount(labels)).sum() + shared / len(draws))


def overlaps_by_draw(labels: np.ndarray, draws: np.ndarray, num_slots: int) -> np.ndarray:
    """[draws, slots, clusters]: the rows that a draw's cluster shares with each label."""
    width = labels.max() + 1
    counts = [
        np.bincount(draw.astype(int) * width + labels, minlength=num_slots * width)
        for draw in draws
    ]
    return np.reshape(counts, (len(draws), num_slots, width))


def uncertainty(labels: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """How often each row is alone, or in a cluster whose rows mostly have another label.

    Being alone does not count for a row that `labels` sets apart too.
    """
    is_apart, total = np.bincount(labels)[labels] == 1, np.zeros(len(labels))
    for draw, overlaps in zip(
        draws, overlaps_by_draw(labels, draws, int(draws.max()) + 1), strict=True
    ):
        is_alone = (overlaps.sum(1) == 1)[draw]
        total += np.where(is_apart, ~is_alone, is_alone | (overlaps.argmax(1)[draw] != labels))
    return total / len(draws)


def co_clustering(draws: np.ndarray) -> np.ndarray:
    """[n, n] float32: how often two rows share a cluster."""
    total = np.zeros((draws.shape[1],) * 2, np.float32)
    for part in np.array_split(draws, len(draws) // 32 + 1):
        matrix = Memberships(part).matrix.astype(np.float32).toarray()
        total += matrix @ matrix.T
    total /= len(draws)
    return total
