"""Threads that take blocks of chains forward, growing their slots as they need."""

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbnp.mixture import Mixture
from jaxbnp.numerics.rows import Rows
from jaxbnp.runner import checks, programs
from jaxbnp.runner.devices import Site
from jaxbnp.runner.plan import Plan
from jaxbnp.runner.record import NOT_STARTED, Record
from jaxbnp.samplers import chain
from jaxbnp.samplers.moves import State

# Blocks take turns of about this length, so that all are about equally far whenever a run stops.
_TURN_SECONDS = 4
# On so few rows, sweeps take less time than optimising them would.
_FEW_ROWS = 16


class TooManyClustersError(RuntimeError):
    """A chain needed more clusters than `fit` was allowed to make room for."""


class Job(NamedTuple):
    key: np.ndarray
    model: Callable[[int], Mixture]  # standardized, with so many slots
    rows: Rows
    start: int  # as `chain.start` takes it


class Workers:
    def __init__(self, job: Job, plan: Plan, record: Record, report: Callable[[int], None]) -> None:
        self._job, self._plan, self._record, self._report = job, plan, record, report
        self._stopping, self._lock = threading.Event(), threading.Lock()
        self._compiled: dict[Any, Future[Any]] = {}
        self._check = checks.checker(job.model(plan.initial_slots), job.rows)
        self._model = functools.cache(lambda site, num_slots: site.put(job.model(num_slots)))
        with self._settings():
            self._rows = {site: site.put_rows(job.rows) for site in plan.hardware.sites}

    @contextlib.contextmanager
    def _settings(self) -> Iterator[None]:
        # JAX's settings are local to a thread. Growing the slots needs the partitionable generator.
        is_wide = self._job.rows.values.dtype == np.float64
        with jax.enable_x64(is_wide), jax.threefry_partitionable(True):
            yield

    def advance(self, blocks: list[slice], target: int) -> None:
        """Take `blocks` to sweep `target`. Whatever is raised, finished stretches are recorded."""
        hardware, queue = self._plan.hardware, collections.deque(blocks)

        def work(site: Site) -> None:
            while not self._stopping.is_set():
                try:
                    block = queue.popleft()
                except IndexError:
                    return
                with self._settings():
                    if not self._take_turn(site, block, target):
                        queue.append(block)

        with ThreadPoolExecutor(hardware.num_threads) as pool:
            try:
                sites = hardware.sites * hardware.num_threads
                count = min(hardware.num_threads, len(blocks))
                for future in as_completed([pool.submit(work, site) for site in sites[:count]]):
                    future.result()
            except BaseException:
                self._stopping.set()
                raise

    def _compile(self, site: Site, program: tuple[Any, ...], *arguments: Any) -> Future[Any]:
        """Each program compiles once, in a thread of its own and so beside the others."""

        def compile_program() -> Any:
            with self._settings():
                is_hot = program[0] is programs.sweep and self._job.rows.total_count > _FEW_ROWS
                return site.jit(*program, is_hot=is_hot).lower(*arguments).compile()

        with self._lock:
            key = site, program, arguments[1].max_clusters
            if key not in self._compiled:
                pool = ThreadPoolExecutor(1)
                self._compiled[key] = pool.submit(compile_program)
                pool.shutdown(wait=False)
            return self._compiled[key]

    def _take_turn(self, site: Site, block: slice, target: int) -> bool:
        """Whether the block is now at `target`, and described if that is the end."""
        plan, record = self._plan, self._record
        sweep, num_slots = (
            int(record.arrays[name][block.start]) for name in ("sweep", "num_slots")
        )
        is_last = target == plan.num_sweeps
        if record.arrays["trace/num_clusters"][block.start, -1] or (
            sweep >= target and not is_last
        ):
            return True
        # The last block is filled up with copies, so that one program serves all blocks.
        chains = np.minimum(block.start + np.arange(plan.block_size), block.stop - 1)
        streams = site.put(self._job.key + np.outer(chains, [1, 0]).astype(np.uint32))
        model, rows = self._model(site, num_slots), self._rows[site]
        state = site.put_state(chain.with_slots(record.state(chains), num_slots))

        def order(first: int, stop: int) -> programs.Order:
            return programs.Order(
                streams, np.int32(first), np.int32(stop), np.float32(plan.thrift(stop))
            )

        def prepare(*program: Any) -> Callable[[State, programs.Order], tuple[State, Any]]:
            compiled = self._compile(site, program, state, model, rows, order(0, 0))
            return lambda state, order: compiled.result()(state, model, rows, order)

        run_sweeps = prepare(programs.sweep, plan.gibbs_sweep(record.window))
        split_merge = (
            prepare(programs.split_merge, plan.split_merge) if model.is_conjugate else None
        )

        def run_stretch(state: State, first: int, stop: int) -> State:
            moved, traces = run_sweeps(state, order(first, stop))
            if split_merge and stop % plan.split_merge_gap(stop) == 0 and first < plan.num_sweeps:
                moved, _ = split_merge(moved, order(first, stop))
            samples = range(first - plan.num_warmup - 1, stop - plan.num_warmup - 1)
            if first == plan.num_sweeps or not np.any(jax.device_get(moved.overflowed)):
                traces = {name: np.asarray(trace)[: stop - first] for name, trace in traces.items()}
                self._check(traces, first)
                record.store_traces(block, traces, samples)
            return moved

        end_of_turn, overflowed = min(sweep + plan.sweeps_in(_TURN_SECONDS), target), False
        while sweep < end_of_turn and not (overflowed or self._stopping.is_set()):
            if sweep == NOT_STARTED:
                stop, (moved, _) = 0, prepare(programs.start)(state, order(self._job.start, 0))
            else:
                stop = min(plan.stretch_end(sweep), plan.num_sweeps)
                moved = run_stretch(state, sweep, stop)
            # An overflowed stretch is redone with the same keys. Fresh ones would discard just the
            # paths with many clusters, and bias their number.
            if not (overflowed := np.any(jax.device_get(moved.overflowed))):
                self._report((block.stop - block.start) * (stop - max(sweep, 0)))
                state, sweep = moved, stop
        record.store_state(block, site.get_state(state), sweep, num_slots)
        if overflowed:
            record.store(block, {"num_slots": self._more_slots(num_slots)})
        elif sweep == plan.num_sweeps:
            # A sweep describes the state before it, so the last state needs one more.
            run_stretch(state, sweep, sweep + 1)
        return sweep >= target

    def _more_slots(self, num_slots: int) -> int:
        if num_slots >= self._plan.max_clusters:
            raise TooManyClustersError(
                f"a chain needs more than max_clusters={self._plan.max_clusters} clusters. Raise "
                "that limit, lower the prior's concentration or discount, or widen the family's "
                "scale."
            )
        num_slots = self._plan.slots_for(num_slots + 1)
        self._plan.check_working_memory(num_slots)
        return num_slots
