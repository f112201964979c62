"""Choosing the sampler, the chains, their blocks and their schedule; refusing what cannot fit."""

import dataclasses
import math

import jax
import psutil

from jaxbnp.mixture import Mixture
from jaxbnp.numerics.backend import on_cpu
from jaxbnp.numerics.rows import Rows
from jaxbnp.numerics.tiles import tile_length
from jaxbnp.parameters import as_count
from jaxbnp.runner.devices import Hardware
from jaxbnp.samplers import blocked, collapsed, split_merge
from jaxbnp.samplers.moves import GibbsSweep, require_conjugate

SAMPLERS = ("blocked", "collapsed")
MAX_STRETCH = 64
_MEBIBYTE = 2**20
_MAX_COLLAPSED_ROWS = 2000


def _power_of_two_below(value: float) -> int:
    return 2 ** max(math.floor(math.log2(max(value, 1))), 0)


def _format_size(num_bytes: float) -> str:
    return f"{num_bytes / 2**30:,.1f} GiB"


@dataclasses.dataclass(frozen=True)
class Workload:
    num_rows: int
    num_columns: int
    num_statistics: int  # numbers that describe one cluster
    item_size: int  # bytes in a float

    @property
    def sweep_seconds(self) -> float:
        """Roughly what one chain's sweep costs a CPU core, or its share of a full GPU."""
        return self.num_rows * (100 + 10 * self.num_statistics) * 1e-9 / (1 if on_cpu() else 64)

    def default_num_chains(self) -> int:
        """A power of two, for up to 20 ms of work in each sweep."""
        return min(
            max(_power_of_two_below(0.02 / self.sweep_seconds), 4), 256 if on_cpu() else 4096
        )

    def choose_sampler(self, num_chains: int) -> str:
        """Collapsed Gibbs mixes better, but pays for each row in turn, which many chains repay."""
        enough_chains = self.num_rows / (8 * self.num_columns) if on_cpu() else 16384
        is_repaid = self.num_rows <= _MAX_COLLAPSED_ROWS and num_chains >= enough_chains
        return "collapsed" if is_repaid else "blocked"

    def cluster_bytes(self, num_slots: int) -> int:
        return num_slots * (self.num_statistics + 4 * self.num_columns + 4) * self.item_size

    def chain_bytes(self, num_slots: int, num_shards: int = 1) -> int:
        # A split-merge pass holds the rows in its own order, and a tile in float64.
        row_items = self.num_rows * (2 * self.num_columns + 12) // num_shards
        tile_items = tile_length(self.num_rows) * (
            4 * self.num_statistics + 8 * self.num_columns + 32
        )
        return 16 * self.cluster_bytes(num_slots) + (row_items + tile_items) * self.item_size

    def working_bytes(self, num_chains: int, num_slots: int, num_shards: int = 1) -> int:
        data_bytes = 3 * self.num_rows * self.num_columns * self.item_size // num_shards
        return num_chains * self.chain_bytes(num_slots, num_shards) + data_bytes

    def block_size(self, sampler: str, num_chains: int, num_slots: int, hardware: Hardware) -> int:
        """Chains run in equal blocks: as large as pays, in a number that keeps all workers busy."""
        chain_bytes = self.chain_bytes(num_slots, hardware.num_shards)
        if not on_cpu():
            largest = min(8192 * _MEBIBYTE, hardware.free_bytes() // 4) // chain_bytes
        elif sampler == "collapsed":
            # Wide enough to repay the loop over rows, yet with the clusters in cache.
            in_cache = 2 * _MEBIBYTE // self.cluster_bytes(num_slots)
            largest = min(512, max(in_cache, 32), 512 * _MEBIBYTE // chain_bytes)
        else:
            largest = min(512, 8192 // self.num_rows, 32 * _MEBIBYTE // chain_bytes)
        num_rounds = math.ceil(num_chains / max(largest, 1) / hardware.num_workers)
        return math.ceil(num_chains / num_rounds / hardware.num_workers)


@dataclasses.dataclass(frozen=True)
class Plan:
    workload: Workload
    hardware: Hardware
    sampler: str
    num_chains: int
    block_size: int
    num_warmup: int
    num_samples: int
    initial_slots: int
    max_clusters: int

    @property
    def num_sweeps(self) -> int:
        return self.num_warmup + self.num_samples

    @property
    def blocks(self) -> list[slice]:
        firsts = range(0, self.num_chains, self.block_size)
        return [slice(first, min(first + self.block_size, self.num_chains)) for first in firsts]

    def slots_for(self, num_clusters: int) -> int:
        """Slots double from their initial number, so that few programs are compiled."""
        doublings = max(math.ceil(math.log2(max(num_clusters, 1) / self.initial_slots)), 0)
        return min(self.initial_slots * 2**doublings, self.max_clusters)

    def gibbs_sweep(self, window: int) -> GibbsSweep:
        return collapsed.Sweep() if self.sampler == "collapsed" else blocked.Sweep(max(window, 16))

    def window_sweeps(self) -> list[int]:
        """The sweeps at which the blocked window follows the clusters: all early in warm-up."""
        later = [2**power for power in range(3, (self.num_warmup // 2).bit_length())]
        return [0, *later] if self.sampler == "blocked" else []

    @property
    def split_merge(self) -> split_merge.Pass:
        return split_merge.Pass(min(max(self.workload.num_rows // 128, 2), 32))

    def split_merge_gap(self, sweep: int) -> int:
        """Sweeps between split-merge passes. It doubles from 1, as chains settle, to a limit."""
        is_small = self.workload.num_rows <= _MAX_COLLAPSED_ROWS
        num_at_each_gap, limit = (2, MAX_STRETCH) if is_small else (16, 16)
        return min(_power_of_two_below(sweep / num_at_each_gap), limit)

    def thrift(self, sweep: int) -> float:
        """On large data it starts at 1, and is 0 by the middle of warm-up and by sweep 64."""
        end = min(self.num_warmup // 2, 64) if self.workload.num_rows > _MAX_COLLAPSED_ROWS else 0
        return min(2 * (1 - sweep / end), 1) if sweep < end else 0

    def sweeps_in(self, seconds: float) -> int:
        return _power_of_two_below(seconds / (self.block_size * self.workload.sweep_seconds))

    def stretch_end(self, sweep: int) -> int:
        """Where a block can next pause. A pause anywhere else would change the rounding."""
        length = self.split_merge_gap(sweep)
        if self.sampler == "blocked":
            length = min(length, self.sweeps_in(0.5))
        else:
            length = min(length, max(self.sweeps_in(0.5), collapsed.Sweep.refresh_period))
        return (sweep // length + 1) * length

    def check_memory(self, kept_bytes: int) -> None:
        if kept_bytes > (free := psutil.virtual_memory().available):
            raise MemoryError(
                f"{self.num_chains:,} chains of {self.num_samples:,} samples on "
                f"{self.workload.num_rows:,} rows need {_format_size(kept_bytes)} for their "
                f"results, but {_format_size(free)} is free. Lower num_chains or num_samples."
            )

    def check_working_memory(self, num_slots: int) -> None:
        workload, hardware = self.workload, self.hardware
        needed = workload.working_bytes(self.block_size, num_slots, hardware.num_shards)
        if on_cpu():
            needed *= min(hardware.num_threads, len(self.blocks))
        if needed > (free := hardware.free_bytes()):
            raise MemoryError(
                f"sampling {workload.num_rows:,} rows of {workload.num_columns:,} columns with "
                f"{num_slots:,} cluster slots needs about {_format_size(needed)}, but "
                f"{_format_size(free)} is free. Use fewer columns, rows or chains."
            )


def _find_hardware(workload: Workload, num_slots: int, shard_rows: bool | None) -> Hardware:
    if shard_rows is None:
        # CPU devices share their memory. A device's limit, unlike what is free, is the same for
        # every process.
        limit = math.inf if on_cpu() else jax.local_devices()[0].memory_stats()["bytes_limit"]
        shard_rows = workload.working_bytes(1, num_slots) > limit / 2
    elif not isinstance(shard_rows, bool):
        raise TypeError(f"shard_rows must be True, False or None, got {shard_rows!r}")
    return Hardware.find(shard_rows)


def make_plan(
    model: Mixture,
    rows: Rows,
    *,
    sampler: str,
    num_chains: int | None,
    num_warmup: int,
    num_samples: int,
    max_clusters: int,
    shard_rows: bool | None,
) -> Plan:
    """For a standardized model, whose slots are the initial ones."""
    if not isinstance(sampler, str) or sampler not in ("auto", *SAMPLERS):
        raise ValueError(f"sampler must be 'auto', 'blocked' or 'collapsed', got {sampler!r}")
    (num_rows, num_columns), num_slots = rows.values.shape, model.max_clusters
    workload = Workload(
        num_rows, num_columns, model.family.num_statistics(num_columns), rows.values.itemsize
    )
    hardware = _find_hardware(workload, num_slots, shard_rows)
    if num_chains is None:
        num_chains = workload.default_num_chains()
    num_chains = as_count("num_chains", num_chains)
    is_sharded = hardware.num_shards > 1
    if sampler == "auto":
        is_blocked = is_sharded or not model.is_conjugate or model.family.prefers_blocked
        sampler = "blocked" if is_blocked else workload.choose_sampler(num_chains)
    if sampler == "collapsed":
        require_conjugate(model, "the collapsed sampler")
    if is_sharded and sampler == "collapsed":
        raise ValueError("the collapsed sampler cannot share out rows; use sampler='blocked'")
    if is_sharded and rows.gaps is not None:
        raise ValueError(
            "rows cannot be shared out while Gaussian imputes missing values; use "
            "shard_rows=False, or DiagonalGaussian, which integrates them out"
        )
    block_size = workload.block_size(sampler, num_chains, num_slots, hardware)
    plan = Plan(
        workload,
        hardware,
        sampler,
        num_chains,
        block_size,
        num_warmup,
        num_samples,
        num_slots,
        max_clusters,
    )
    plan.check_working_memory(num_slots)
    return plan
