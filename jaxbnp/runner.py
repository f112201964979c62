"""Running chains: blocks, the loop over sweeps, what is kept, and growing the slots."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbnp.mixture import Mixture
from jaxbnp.plan import Plan
from jaxbnp.samplers import chain

_MAX_STRETCH = 256
# XLA's own threads cost more than they give on kernels this small; blocks get threads instead.
_jit = functools.partial(
    jax.jit, compiler_options={"xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
)
# Threads that miss the cache together would each compile the same program.
_compile_lock = threading.Lock()


class TooManyClustersError(RuntimeError):
    """A chain needed more clusters than `fit` was allowed to make room for."""


class Draws(NamedTuple):
    num_clusters: np.ndarray  # [chains, samples]
    entropy: np.ndarray  # [chains, samples]
    log_joint: np.ndarray  # [chains, samples]
    final_labels: np.ndarray  # [chains, n]


class _Stretch(NamedTuple):
    sweep: Array  # the next one
    labels: Array
    earlier_labels: Array  # before the last sweep
    clusters: Any
    overflowed: Array  # in the last sweep, in any chain
    traces: tuple[Array, ...]  # [_MAX_STRETCH, chains], of the state before each sweep


def _keys(streams: Array, sweep: Array | int) -> Array:
    """Each chain's key for a sweep. Threefry is a cipher, so keys need only be distinct."""
    counters = streams + jnp.array([0, sweep]).astype(jnp.uint32)
    return jax.random.wrap_key_data(counters, impl="threefry2x32")


@_jit
def _start(streams: Array, model: Mixture, data: Array) -> Array:
    return jax.vmap(chain.start, (0, None, None))(_keys(streams, -1), model, data)


@functools.partial(_jit, static_argnames="move")
def _advance(
    move: chain.Move,
    streams: Array,
    labels: Array,
    model: Mixture,
    data: Array,
    first: int,
    stop: int,
) -> _Stretch:
    """Run sweeps from `first` up to `stop`, or until one runs out of slots."""
    axis = move.chain_axis

    def refresh(labels: Array, is_scheduled: Array | bool = True) -> tuple[Array, Any]:
        def refresh_chain(labels: Array) -> tuple[Array, Any]:
            # Renumbering changes the draws, so a sweep that is redone must not do so out of turn.
            if move.refresh_period > 1:
                labels = jnp.where(
                    is_scheduled, chain.compact(labels, model.max_clusters)[0], labels
                )
            return labels, chain.summarize(labels, model, data)

        return jax.vmap(refresh_chain, axis, axis)(labels)

    def run_sweep(stretch: _Stretch) -> _Stretch:
        @functools.partial(jax.vmap, in_axes=axis, out_axes=axis)
        def sweep_chain(key: Array, labels: Array, clusters: Any) -> tuple[Any, ...]:
            result = move(key, labels, clusters, model, data)
            return *result, chain.describe(clusters, model)

        if move.refresh_period == 1:
            labels, clusters = refresh(stretch.labels)
        else:
            is_scheduled = stretch.sweep % move.refresh_period == 0
            labels, clusters = lax.cond(
                is_scheduled | (stretch.sweep == first),
                lambda: refresh(stretch.labels, is_scheduled),
                lambda: (stretch.labels, stretch.clusters),
            )
        new_labels, clusters, overflowed, values = sweep_chain(
            _keys(streams, stretch.sweep), labels, clusters
        )
        traces = jax.tree.map(
            lambda trace, value: trace.at[stretch.sweep - first].set(value), stretch.traces, values
        )
        return _Stretch(stretch.sweep + 1, new_labels, labels, clusters, overflowed.any(), traces)

    labels = jnp.moveaxis(labels, 0, axis)
    clusters = None
    if move.refresh_period > 1:
        clusters = jax.tree.map(jnp.zeros_like, jax.eval_shape(refresh, labels)[1])
    traces = tuple(
        jnp.zeros((_MAX_STRETCH, len(streams)), dtype) for dtype in (jnp.int32, float, float)
    )
    end = lax.while_loop(
        lambda stretch: (stretch.sweep < stop) & ~stretch.overflowed,
        run_sweep,
        _Stretch(
            jnp.asarray(first, jnp.int32), labels, labels, clusters, jnp.zeros((), bool), traces
        ),
    )
    return end._replace(
        labels=jnp.moveaxis(end.labels, axis, 0),
        earlier_labels=jnp.moveaxis(end.earlier_labels, axis, 0),
        clusters=None,
    )


def _grown(model: Mixture, plan: Plan) -> Mixture:
    if model.max_clusters >= plan.max_clusters:
        raise TooManyClustersError(
            f"a chain needs more than max_clusters={plan.max_clusters} clusters. Raise that "
            "limit, lower the prior's concentration or discount, or widen the family's scale."
        )
    num_slots = min(2 * model.max_clusters, plan.max_clusters)
    plan.check_working_memory(num_slots)
    return Mixture(model.prior, model.family, num_slots)


def _run_block(
    key: np.ndarray,
    block: int,
    model: Mixture,
    data: Array,
    plan: Plan,
    draws: Draws,
    report: Callable[[int], None],
) -> None:
    """Run one block of chains and write its rows of `draws`."""
    # The last block is filled up with spare chains, so that one program serves all blocks.
    chains = np.arange(block * plan.block_size, (block + 1) * plan.block_size, dtype=np.uint32)
    streams = key + np.column_stack([chains, np.zeros_like(chains)])
    kept = chains[chains < plan.num_chains]
    with _compile_lock:
        labels = _start(streams, model, data)
    move = plan.sampler.move(model.max_clusters)
    # A sweep describes the state before it, so one more runs than is kept.
    sweep, end, is_compiled = 0, plan.num_sweeps + 1, False
    length = plan.stretch_length(move.refresh_period, _MAX_STRETCH)
    while sweep < end:
        if not is_compiled:
            with _compile_lock:
                _advance(move, streams, labels, model, data, 0, 0)
        stretch = _advance(
            move, streams, labels, model, data, sweep, min((sweep // length + 1) * length, end)
        )
        reached = int(stretch.sweep)
        samples = np.arange(sweep, reached) - plan.num_warmup - 1
        for trace, values in zip(draws[:3], stretch.traces, strict=True):
            values = np.asarray(values)[: len(samples), : len(kept)]
            trace[np.ix_(kept, samples[samples >= 0])] = values[samples >= 0].T
        labels, is_compiled = stretch.labels, True
        if stretch.overflowed and reached < end:
            # Redo that sweep with the same keys. Fresh ones would discard just the paths with
            # many clusters, and bias their number.
            labels, reached, is_compiled = stretch.earlier_labels, reached - 1, False
            model = _grown(model, plan)
            if reached < plan.num_warmup // 2:
                move = plan.sampler.move(model.max_clusters)
        report(len(kept) * (min(reached, plan.num_sweeps) - sweep))
        sweep = reached
    draws.final_labels[kept] = np.asarray(stretch.earlier_labels)[: len(kept)]


def run(key: np.ndarray, model: Mixture, data: Array, plan: Plan, progress: Any) -> Draws:
    """Run `plan` on a standardized model. The draws do not depend on the number of threads."""
    shape = plan.num_chains, plan.num_samples
    draws = Draws(
        np.empty(shape, np.int32),
        np.empty(shape, data.dtype),
        np.empty(shape, np.float64),
        np.empty((plan.num_chains, len(data)), np.int32),
    )
    stopping, progress_lock = threading.Event(), threading.Lock()

    def report(num_sweeps: int) -> None:
        if stopping.is_set():
            raise CancelledError
        with progress_lock:
            progress.update(num_sweeps)

    def run_block(block: int) -> None:
        # JAX's settings are local to a thread. Growing the slots needs the partitionable generator.
        with (
            jax.enable_x64(data.dtype == np.float64),
            jax.threefry_partitionable(True),
            jax.default_device(data.device),
        ):
            _run_block(key, block, model, data, plan, draws, report)

    pool = ThreadPoolExecutor(plan.num_threads)
    try:
        for future in as_completed(
            pool.submit(run_block, block) for block in range(plan.num_blocks)
        ):
            future.result()
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
    return draws
