"""From a run's record to its `Posterior`."""

import importlib.metadata
import platform

import jax
import numpy as np

import jaxbnp
from jaxbnp.mixture import POSITIONS, Mixture
from jaxbnp.posterior.predictive import Draws
from jaxbnp.posterior.result import Posterior, RunInfo
from jaxbnp.runner.plan import Plan
from jaxbnp.runner.record import Record
from jaxbnp.tables import Table


def _draws(plan: Plan, record: Record, num_discarded: int) -> Draws:
    """The snapshots after the discarded sweeps and the last states, chain by chain."""
    sweeps, snapshots = record.arrays["snapshot_sweep"], record.group("snapshot")
    is_kept = (sweeps > num_discarded) & (sweeps < plan.num_sweeps)
    values = {}
    for name, last in record.group("state").items():
        kept, last = snapshots[name][is_kept], last[: plan.max_draws]
        if name == POSITIONS:
            kept = np.pad(kept, [(0, 0), (0, 0), (0, last.shape[-1] - kept.shape[-1])])
        values[name] = np.concatenate([kept, last], dtype=kept.dtype, casting="unsafe")
    chains = np.append(np.nonzero(is_kept)[0], np.arange(min(plan.num_chains, plan.max_draws)))
    order = np.lexsort(
        (np.pad(sweeps[is_kept] - plan.num_sweeps, (0, len(chains) - is_kept.sum())), chains)
    )
    labels = values.pop("labels")[order]
    if plan.sampler == "collapsed":
        for draw in labels:
            draw[:] = (np.bincount(draw) > 0).cumsum()[draw] - 1
    return Draws(labels, {name: value[order] for name, value in values.items()})


def _versions() -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in ("jax", "numpy", "numpyro")}
    others = {"python": platform.python_version(), "device": jax.local_devices()[0].device_kind}
    return {"jaxbnp": jaxbnp.__version__, **packages, **others}


def make_posterior(
    given: Mixture, model: Mixture, table: Table, seed: list[int], plan: Plan, record: Record
) -> Posterior:
    """`given` has the resolved family, and `model` is its standardized form."""
    num_discarded = plan.num_warmup
    if plan.max_sweeps is not None:
        num_discarded = max(
            num_discarded, plan.num_sweeps // 3, min(record.window_sweep, plan.num_sweeps - 1)
        )
    kept = {
        name: trace[:, num_discarded - plan.num_warmup :]
        for name, trace in record.group("trace").items()
    }
    traces = {name: kept.pop(name) for name in ("num_clusters", "entropy", "log_joint")}
    traces |= {name: each.natural(kept[name].astype(float)) for name, each in model.learned.items()}
    return Posterior(
        traces,
        record.arrays["state/labels"],
        _draws(plan, record, num_discarded),
        table,
        given.prior,
        given.family,
        RunInfo(plan.sampler, num_discarded, plan.num_superchains, seed, _versions()),
    )
