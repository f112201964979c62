"""Benchmarks of fitting mixtures."""

import functools
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_sample

import jaxbnp as bnp
from benchmarks import labelled, peers, workloads
from benchmarks.timing import ON_CPU, best_time, print_header, print_row, timed
from jaxbnp.samplers import blocked

TRUNCATION = 20
NUM_WARMUP = 500
CHAIN_FACTOR = 1 if ON_CPU else 64


class Run(NamedTuple):
    traces: tuple[np.ndarray, np.ndarray]  # the number of clusters and the entropy
    seconds: float  # of sampling alone


def _run_fit(
    data: np.ndarray, family: bnp.Gaussian, sampler: str, num_chains: int, num_samples: int
) -> Run:
    fit = functools.partial(
        bnp.fit,
        data,
        family=family,
        sampler=sampler,
        num_chains=num_chains * CHAIN_FACTOR,
        progress=False,
    )
    fit(num_warmup=50, num_samples=1)
    posterior, seconds = timed(lambda: fit(num_warmup=NUM_WARMUP, num_samples=num_samples))
    share = num_samples / (NUM_WARMUP + num_samples)
    return Run((posterior.num_clusters, posterior.entropy), seconds * share)


def _run_textbook(data: np.ndarray, family: bnp.Gaussian) -> Run:
    keys = jax.random.split(jax.random.key(0), 3)
    labels = jax.random.randint(keys[0], (16 * CHAIN_FACTOR, len(data)), 0, TRUNCATION // 2)
    labels, _ = jax.block_until_ready(
        peers.textbook(keys[1], labels, data, family, TRUNCATION, 2000)
    )
    return Run(*timed(lambda: peers.textbook(keys[2], labels, data, family, TRUNCATION, 2000)[1]))


def _run_nuts(data: np.ndarray, family: bnp.Gaussian) -> Run:
    model = functools.partial(peers.numpyro_model, data, family, TRUNCATION)
    kernel = NUTS(model, init_strategy=init_to_sample, max_tree_depth=8)
    mcmc = MCMC(
        kernel,
        num_warmup=300,
        num_samples=300,
        num_chains=4,
        chain_method="vectorized",
        progress_bar=False,
    )
    mcmc.warmup(jax.random.key(0))
    logits = jax.jit(jax.vmap(lambda state: mcmc.sampler.postprocess_fn((), {})(state.z)["logits"]))

    @jax.jit
    def sample(state: object) -> jax.Array:
        def step(state: object, _: None) -> tuple[object, jax.Array]:
            state = mcmc.sampler.sample(state, (), {})
            return state, logits(state)

        return jax.lax.scan(step, state, length=mcmc.num_samples)[1].swapaxes(0, 1)

    compiled = sample.lower(mcmc.post_warmup_state).compile()
    draws, seconds = timed(lambda: compiled(mcmc.post_warmup_state))
    describe = jnp.vectorize(
        functools.partial(peers.describe, truncation=TRUNCATION), signature="(n)->(),()"
    )
    return Run(describe(jax.random.categorical(jax.random.key(1), draws)), seconds)


def report_mixing() -> None:
    """Effective samples per second, of the number of clusters and of the entropy."""
    samplers: dict[str, Callable[..., Run]] = {
        "jaxbnp, auto": functools.partial(
            _run_fit, sampler="auto", num_chains=512, num_samples=1000
        ),
        "jaxbnp, blocked": functools.partial(
            _run_fit, sampler="blocked", num_chains=64, num_samples=4000
        ),
        "textbook vmap": _run_textbook,
        "NumPyro NUTS": _run_nuts,
    }
    print_header("Data", "Sampler", "Chains x samples", "Mean K", "ESS/s, K", "ESS/s, entropy")
    for load in (workloads.galaxies, workloads.faithful):
        for name, run in samplers.items():
            traces, seconds = run(*load())
            rates = (effective_sample_size(np.asarray(trace, float)) / seconds for trace in traces)
            shape = "{} x {}".format(*traces[0].shape)
            print_row(
                load.__name__,
                name,
                shape,
                f"{traces[0].mean():.2f}",
                *(f"{rate:,.1f}" for rate in rates),
            )


def _time_sweeps(data: np.ndarray, family: bnp.Gaussian, num_components: int) -> list[float]:
    """Seconds for a sweep of one chain: through `step`, and by the textbook."""
    key, model = jax.random.key(0), bnp.Mixture(bnp.DirichletProcess(), family, num_components)
    state, num_sweeps = blocked.init(key, model, data), 10

    @jax.jit
    def steps(data: jax.Array) -> object:
        keys = jax.random.split(key, num_sweeps)
        return jax.lax.scan(lambda state, key: blocked.step(key, state, model, data), state, keys)

    rows = jnp.asarray(data)
    textbook = functools.partial(
        peers.textbook, key, state.labels[None], rows, family, num_components, 2
    )
    return [
        best_time(lambda: steps(rows)) / num_sweeps,
        best_time(textbook) / 2,
    ]


def report_sweeps() -> None:
    """Nanoseconds per row and component of a blocked sweep."""
    print_header("Rows", "Columns", "Components", "blocked.step", "textbook vmap")
    for num_rows, num_columns in [(100_000, 2), (100_000, 10), (1_000_000, 2)]:
        seconds = _time_sweeps(*workloads.synthetic(num_rows, num_columns), num_components=32)
        print_row(
            f"{num_rows:,}",
            num_columns,
            32,
            *(f"{1e9 * each / num_rows / 32:.3g}" for each in seconds),
        )


def report_first_fit() -> None:
    """Wall seconds from `import jaxbnp` to the end of a fit with no options."""
    print_header("Data", "Seconds", "Chains x samples", "Converged")
    for name, data in [
        ("galaxies", workloads.galaxies()[0]),
        ("Old Faithful", workloads.faithful()[0]),
        ("penguins", labelled.load("penguins")[0]),
    ]:
        code = (
            "import time; start = time.perf_counter(); import jaxbnp;"
            f"posterior = jaxbnp.fit({data.tolist()}, progress=False);"
            "print(f'{time.perf_counter() - start:.1f}',"
            "*posterior.entropy.shape, posterior.converged)"
        )
        output = subprocess.run(
            [sys.executable, "-"], input=code, text=True, capture_output=True, check=True
        )
        seconds, num_chains, num_samples, converged = output.stdout.split()
        print_row(name, seconds, f"{num_chains} x {num_samples}", converged)
