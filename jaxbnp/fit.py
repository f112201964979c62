"""From data to a posterior."""

import numbers
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from jaxbnp.families import Family
from jaxbnp.families.automatic import choose_family
from jaxbnp.fingerprints import fingerprint
from jaxbnp.mixture import Mixture
from jaxbnp.parameters import as_count, as_real, is_traced, require
from jaxbnp.posterior import Posterior
from jaxbnp.priors import DirichletProcess, Prior
from jaxbnp.runner import hosts
from jaxbnp.runner.checkpoint import Checkpoint
from jaxbnp.runner.plan import make_plan
from jaxbnp.runner.record import Record
from jaxbnp.runner.run import run
from jaxbnp.runner.start import read_start
from jaxbnp.runner.workers import Job
from jaxbnp.tables import as_table

_SECONDS_BEFORE_PROGRESS_BAR = 10


def fit(
    data: Any,
    *,
    prior: Prior | None = None,
    family: Family | None = None,
    sampler: str = "auto",
    num_chains: int | None = None,
    num_warmup: int = 300,
    num_samples: int = 300,
    seed: Any = 0,
    progress: bool | None = None,
    initial_slots: int = 24,
    max_clusters: int = 4096,
    start: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_seconds: float = 60,
    shard_rows: bool | None = None,
) -> Posterior:
    """Sample the posterior of a mixture's partition by Gibbs sweeps and split-merge moves.

    Args:
        data: [n] or [n, d] numbers, as a list, an array or a data frame.
        prior: by default `DirichletProcess(1.0)`.
        family: by default `Gaussian()`, whose base measure follows the data.
        sampler: "blocked", "collapsed", or "auto" to choose by size and device.
        num_chains: by default, as many as suit the data and the device.
        num_warmup: sweeps of each chain to discard.
        num_samples: sweeps of each chain to keep.
        seed: an integer or a JAX key. On one CPU the same seed gives the same draws.
        progress: whether to show a bar. By default one appears after 10 seconds.
        initial_slots: room for clusters at the start. It doubles whenever a chain needs more.
        max_clusters: the most slots to grow to.
        start: a number of clusters, or labels [n] or [chains, n]. By default each chain starts
            from its own far-apart rows.
        checkpoint: a file to save the run in. If it exists the run goes on from it, to as many
            samples as are now asked for.
        checkpoint_seconds: about how often to save.
        shard_rows: whether to share out the rows, and not the chains, among all devices. By
            default, only if one device cannot hold them.

    Raises:
        TypeError, ValueError: for bad input, before anything compiles.
        MemoryError: if the run cannot fit.
        TooManyClustersError: if a chain needs more than `max_clusters` clusters.
        ArchiveError: if the checkpoint is damaged or from another run.
        Interrupted: on Ctrl-C, once finished work is saved.
    """
    if is_traced(data, prior, family, seed):
        raise TypeError("fit cannot run under jit or vmap; use jaxbnp.samplers there")
    table, key = as_table(data), _key_data(seed)
    prior = DirichletProcess() if prior is None else prior
    family = choose_family(table) if family is None else family
    max_clusters = as_count("max_clusters", max_clusters)
    require(
        "checkpoint_seconds",
        as_real("checkpoint_seconds", checkpoint_seconds),
        lambda s: s >= 0,
        "at least 0",
    )
    model = Mixture(prior, family, min(as_count("initial_slots", initial_slots), max_clusters))
    model, rows, log_jacobian = model.standardize(table)
    dtype = np.float64 if model.needs_float64(rows) or jax.enable_x64.value else np.float32
    rows = rows.replace(values=rows.values.astype(dtype, copy=False))

    def with_slots(num_slots: int) -> Mixture:
        seating = prior.standardize(rows.total_count, num_slots)
        return model.replace(prior=seating, max_clusters=num_slots).with_floats(dtype)

    first = read_start(start, rows.total_count, max_clusters)
    plan = make_plan(
        model,
        rows,
        sampler=sampler,
        num_chains=first.num_chains if num_chains is None else num_chains,
        num_warmup=as_count("num_warmup", num_warmup, minimum=0),
        num_samples=as_count("num_samples", num_samples),
        max_clusters=max_clusters,
        shard_rows=shard_rows,
    )
    record = Record.empty(model, rows, plan)
    first.fill(record, plan)

    def identify() -> dict[str, Any]:
        return {
            "data": fingerprint([table.values, table.levels]),
            "prior": fingerprint(prior),
            "family": fingerprint(family),
            "start": fingerprint(first),
            "seed": key.tolist(),
            "sampler": plan.sampler,
            "num_chains": plan.num_chains,
            "num_warmup": plan.num_warmup,
            "initial_slots": plan.initial_slots,
            "precision": rows.values.dtype.name,
        }

    saved = Checkpoint(
        None if checkpoint is None else Path(checkpoint), checkpoint_seconds, identify
    )
    plan = saved.resume(plan, record)
    if jax.process_count() > 1:
        sizes = {"num_samples": plan.num_samples, "number of cores": plan.block_size}
        progress_so_far = [checkpoint is None, fingerprint(record.arrays["sweep"])]
        hosts.require_agreement(saved.identity | sizes | {"checkpoint": progress_so_far})
    with tqdm(
        total=plan.num_chains * plan.num_sweeps,
        initial=int(record.arrays["sweep"].clip(0).sum()),
        unit="sweep",
        unit_scale=True,
        disable=not (progress or progress is None),
        delay=0 if progress else _SECONDS_BEFORE_PROGRESS_BAR,
    ) as bar:
        run(Job(key, with_slots, rows, first.code), plan, record, saved, bar)
    traces = record.group("trace")
    traces["log_joint"] += log_jacobian
    learned = {
        name: each.natural(traces.pop(name).astype(float)) for name, each in model.learned.items()
    }
    return Posterior(
        **traces,
        learned=learned,
        final_labels=record.arrays["labels"],
        prior=prior,
        family=family,
        sampler=plan.sampler,
    )


def _key_data(seed: Any) -> np.ndarray:
    """Two well-mixed words. Below 2^32 an integer gives the same as `jax.random.key` of it."""
    if isinstance(seed, numbers.Integral) and not isinstance(seed, bool):
        words = [*divmod(int(seed) % 2**64, 2**32)]
    elif isinstance(seed, jax.Array) and jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
        if seed.shape:
            raise ValueError(f"seed must be one key, got an array of shape {seed.shape}")
        words = jax.random.key_data(seed).tolist()
    elif getattr(seed, "dtype", None) == np.uint32 and seed.shape == (2,):
        words = seed.tolist()
    else:
        raise TypeError(f"seed must be an integer or a JAX key, got {seed!r}")
    return np.random.SeedSequence(words).generate_state(2)
