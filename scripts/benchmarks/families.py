"""The cost of a blocked sweep under each family."""

import functools
from collections.abc import Iterator

import jax
import numpy as np
import numpyro.distributions as dist
from sklearn.metrics import adjusted_rand_score

import jaxbnp as bnp
from benchmarks import workloads
from benchmarks.timing import best_time, print_header, print_row, timed
from jaxbnp.families import Family
from jaxbnp.numerics.backend import compiler_options
from jaxbnp.samplers import blocked

NUM_COMPONENTS = 32


def _cases(num_rows: int, num_columns: int) -> Iterator[tuple[str, Family, np.ndarray]]:
    rng, (data, truth) = np.random.default_rng(), workloads.separated(num_rows, num_columns)
    counts = rng.binomial(20, rng.random((10, num_columns))[truth])
    half = num_columns // 2
    base = {
        "loc": dist.Normal(np.zeros(num_columns), 10.0),
        "scale": dist.LogNormal(np.zeros(num_columns)),
    }
    yield "Gaussian", bnp.Gaussian(), data
    yield "DiagonalGaussian", bnp.DiagonalGaussian(), data
    yield "GaussianLocation", bnp.GaussianLocation(), data
    yield "UniformLocation", bnp.UniformLocation(half_width=30.0), data
    yield "Poisson", bnp.Poisson(), counts
    yield "Bernoulli", bnp.Bernoulli(), counts > 10
    yield "Binomial", bnp.Binomial(20), counts
    yield "Categorical, 4 levels", bnp.Categorical(levels=4), counts // 6
    yield "Multinomial", bnp.Multinomial(), counts
    product = bnp.Product({range(half): bnp.Gaussian(), range(half, num_columns): bnp.Poisson()})
    yield "Product of Gaussian and Poisson", product, np.hstack([data[:, :half], counts[:, half:]])
    yield (
        "Gaussian, 5% missing",
        bnp.Gaussian(),
        np.where(rng.random(data.shape) < 0.05, np.nan, data),
    )
    yield (
        "Student-t",
        bnp.Nonconjugate(lambda loc, scale: dist.StudentT(4.0, loc, scale), base),
        data,
    )


def _nanoseconds(family: Family, data: np.ndarray) -> str:
    key, model = jax.random.key(0), bnp.Mixture(bnp.DirichletProcess(), family, NUM_COMPONENTS)
    state, count = blocked.init(key, model, data), max(2, 10**6 // data.size)

    def steps(state: object) -> object:
        keys = jax.random.split(key, count)
        return jax.lax.scan(lambda state, key: blocked.step(key, state, model, data), state, keys)

    compiled = jax.jit(steps, compiler_options=compiler_options(is_hot=True))
    return f"{1e9 * best_time(lambda: compiled(state)) / count / len(data) / NUM_COMPONENTS:.3g}"


def report_families() -> None:
    """Nanoseconds for each row and component, through `blocked.step`."""
    print_header("Family", "2,000 x 2", "100,000 x 10")
    for (name, *small), (_, *large) in zip(_cases(2000, 2), _cases(100_000, 10), strict=True):
        print_row(name, _nanoseconds(*small), _nanoseconds(*large))


def report_wide() -> None:
    """Whole fits of two chains to wide data with ten clusters, compilation included."""
    rng = np.random.default_rng()
    data, truth = workloads.separated(10_000, 256)
    topics = rng.dirichlet(np.full(5000, 0.05), 10)
    words = rng.multinomial(100, topics[truth[:2000]])
    print_header("Family", "Rows x columns", "Seconds for 32 sweeps", "Least ARI")
    for family, rows in [(bnp.DiagonalGaussian(), data), (bnp.Multinomial(), words)]:
        options = {"num_chains": 2, "num_warmup": 28, "num_samples": 4, "progress": False}
        posterior, seconds = timed(functools.partial(bnp.fit, rows, family=family, **options))
        score = min(
            adjusted_rand_score(truth[: len(rows)], each) for each in posterior.final_labels
        )
        print_row(
            type(family).__name__,
            "{:,} x {:,}".format(*rows.shape),
            f"{seconds:.0f}",
            f"{score:.3f}",
        )
