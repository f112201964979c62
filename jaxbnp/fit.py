"""From data to a posterior."""

import numbers
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from jaxbnp import runner
from jaxbnp.families import Family, Gaussian
from jaxbnp.mixture import Mixture
from jaxbnp.parameters import as_count, is_traced
from jaxbnp.plan import Plan, choose_sampler, default_num_chains
from jaxbnp.posterior import Posterior
from jaxbnp.priors import DirichletProcess, Prior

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
) -> Posterior:
    """Sample the posterior of a mixture's partition by Gibbs sampling.

    Args:
        data: [n] or [n, d] numbers, as a list, an array or a data frame.
        prior: by default `DirichletProcess(1.0)`.
        family: by default `Gaussian()`, whose base measure follows the data.
        sampler: "blocked", "collapsed", or "auto" to choose by size and device.
        num_chains: by default, as many as suit the data and the device.
        num_warmup: sweeps of each chain to discard.
        num_samples: sweeps of each chain to keep.
        seed: an integer or a JAX key. On a CPU the same seed gives the same draws.
        progress: whether to show a bar. By default one appears after 10 seconds.
        initial_slots: room for clusters at the start. It doubles whenever a chain needs more.
        max_clusters: the most slots to grow to.

    Raises:
        TypeError, ValueError: for bad input, before anything compiles.
        MemoryError: if the run cannot fit.
        TooManyClustersError: if a chain needs more than `max_clusters` clusters.
    """
    prior = DirichletProcess() if prior is None else prior
    family = Gaussian() if family is None else family
    max_clusters = as_count("max_clusters", max_clusters)
    model = Mixture(prior, family, min(as_count("initial_slots", initial_slots), max_clusters))
    if is_traced(data, model, seed):
        raise TypeError("fit cannot run under jit or vmap; use jaxbnp.samplers there")
    model, table, log_jacobian = model.standardize(data)
    use_float64 = model.needs_float64(table) or jax.enable_x64.value
    dtype = np.dtype(np.float64 if use_float64 else np.float32)
    num_rows, num_columns = table.shape
    if num_chains is None:
        num_chains = default_num_chains(num_rows, num_columns)
    num_chains = as_count("num_chains", num_chains)
    plan = Plan(
        sampler=choose_sampler(sampler, num_rows, num_columns, num_chains),
        num_rows=num_rows,
        num_columns=num_columns,
        num_chains=num_chains,
        num_warmup=as_count("num_warmup", num_warmup, minimum=0),
        num_samples=as_count("num_samples", num_samples),
        initial_slots=model.max_clusters,
        max_clusters=max_clusters,
        item_size=dtype.itemsize,
    )
    plan.check_memory()
    key_data = _key_data(seed)

    with jax.enable_x64(use_float64):
        model, table = jax.device_put(
            jax.tree.map(lambda leaf: np.asarray(leaf, dtype), (model, table))
        )
    with tqdm(
        total=num_chains * plan.num_sweeps,
        unit="sweep",
        unit_scale=True,
        disable=not (progress or progress is None),
        delay=0 if progress else _SECONDS_BEFORE_PROGRESS_BAR,
    ) as bar:
        draws = runner.run(key_data, model, table, plan, bar)
    np.add(draws.log_joint, log_jacobian, out=draws.log_joint)
    return Posterior(*draws, prior, family, plan.sampler.name)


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
