"""Choosing the sampler, the chains and their blocks, and refusing what cannot fit in memory."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import joblib
import psutil

from jaxbnp.numerics.backend import on_cpu
from jaxbnp.numerics.tiles import tile_length
from jaxbnp.samplers import blocked, collapsed
from jaxbnp.samplers.chain import Move

_MEBIBYTE = 2**20


class Sampler(NamedTuple):
    name: str
    move: Callable[[int], Move]  # from the number of slots


SAMPLERS = {
    "blocked": Sampler("blocked", lambda num_slots: blocked.Sweep(window=max(num_slots, 16))),
    "collapsed": Sampler("collapsed", lambda num_slots: collapsed.Sweep()),
}


def choose_sampler(name: str, num_rows: int, num_columns: int, num_chains: int) -> Sampler:
    """Collapsed Gibbs mixes better, but pays for each row in turn, which only many chains repay."""
    if name == "auto":
        enough_chains = num_rows / (8 * num_columns) if on_cpu() else 16384
        name = "collapsed" if num_rows <= 2000 and num_chains >= enough_chains else "blocked"
    if not isinstance(name, str) or name not in SAMPLERS:
        raise ValueError(f"sampler must be 'auto', 'blocked' or 'collapsed', got {name!r}")
    return SAMPLERS[name]


def _row_cost(num_columns: int) -> float:
    """Roughly the seconds that one CPU core spends on a row in one sweep of one chain."""
    return (100 + 10 * num_columns**2) * 1e-9


def default_num_chains(num_rows: int, num_columns: int) -> int:
    """A power of two, for up to 20 ms of work in each sweep."""
    speed, most = (1, 256) if on_cpu() else (64, 4096)
    affordable = 0.02 * speed / (num_rows * _row_cost(num_columns))
    return min(2 ** max(math.floor(math.log2(affordable)), 2), most)


def _format_size(num_bytes: float) -> str:
    return f"{num_bytes / 2**30:,.1f} GiB"


def _free_device_bytes() -> int:
    if on_cpu():
        return psutil.virtual_memory().available
    stats = jax.local_devices()[0].memory_stats()
    return stats["bytes_limit"] - stats["bytes_in_use"]


@dataclasses.dataclass(frozen=True)
class Plan:
    sampler: Sampler
    num_rows: int
    num_columns: int
    num_chains: int
    num_warmup: int
    num_samples: int
    initial_slots: int
    max_clusters: int
    item_size: int  # bytes in a float

    @property
    def num_sweeps(self) -> int:
        return self.num_warmup + self.num_samples

    @property
    def num_blocks(self) -> int:
        """Chains run in equal blocks. These follow from the shapes alone, as the draws must."""
        if not on_cpu():
            largest = 8192 * _MEBIBYTE // self._chain_bytes(self.initial_slots)
        elif self.sampler.name == "collapsed":
            # Wide enough to repay the loop over rows, yet with the clusters in cache.
            in_cache = 2 * _MEBIBYTE // self._cluster_bytes(self.initial_slots)
            largest = min(
                512, max(in_cache, 32), 512 * _MEBIBYTE // self._chain_bytes(self.initial_slots)
            )
        else:
            largest = min(
                8192 // self.num_rows, 32 * _MEBIBYTE // self._chain_bytes(self.initial_slots)
            )
        return math.ceil(self.num_chains / max(largest, 1))

    @property
    def block_size(self) -> int:
        return math.ceil(self.num_chains / self.num_blocks)

    @property
    def num_threads(self) -> int:
        return min(joblib.cpu_count(), self.num_blocks) if on_cpu() else 1

    def stretch_length(self, multiple: int, most: int) -> int:
        """Sweeps between reports of progress: about half a second's worth on a CPU."""
        seconds = (
            self.block_size * self.num_rows * _row_cost(self.num_columns) / (1 if on_cpu() else 64)
        )
        return min(multiple * math.ceil(0.5 / seconds / multiple), most)

    def _cluster_bytes(self, num_slots: int) -> int:
        return num_slots * (self.num_columns + 2) ** 2 * self.item_size

    def _chain_bytes(self, num_slots: int) -> int:
        tile_items = tile_length(self.num_rows) * (
            2 * self.num_columns**2 + 8 * self.num_columns + 32
        )
        return (
            16 * self._cluster_bytes(num_slots) + (8 * self.num_rows + tile_items) * self.item_size
        )

    def check_memory(self) -> None:
        # Two counts and a float64 for each draw, and a label for each row.
        kept = self.num_chains * (self.num_samples * (12 + self.item_size) + 4 * self.num_rows)
        if kept > (free := psutil.virtual_memory().available):
            raise MemoryError(
                f"{self.num_chains:,} chains of {self.num_samples:,} samples on {self.num_rows:,} "
                f"rows need {_format_size(kept)} for their results, but {_format_size(free)} is "
                "free. Lower num_chains or num_samples."
            )
        self.check_working_memory(self.initial_slots)

    def check_working_memory(self, num_slots: int) -> None:
        data_bytes = 3 * self.num_rows * self.num_columns * self.item_size
        needed = self.num_threads * (self.block_size * self._chain_bytes(num_slots) + data_bytes)
        if needed > (free := _free_device_bytes()):
            raise MemoryError(
                f"sampling {self.num_rows:,} rows of {self.num_columns:,} columns with "
                f"{num_slots:,} cluster slots needs about {_format_size(needed)}, but "
                f"{_format_size(free)} is free. Use fewer columns, rows or chains."
            )
