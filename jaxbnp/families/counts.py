"""What the families for counts share, and the Poisson family."""

from typing import Any, Self

import jax.numpy as jnp
import jax.scipy
import numpy as np
import scipy
from jax import Array
from jax.typing import ArrayLike

from jaxbnp.families import defaults
from jaxbnp.families.base import Family, Standardized
from jaxbnp.families.columns import AdditiveKernel, per_column
from jaxbnp.numerics.random import log_gamma
from jaxbnp.numerics.special import log_rising
from jaxbnp.parameters import is_traced
from jaxbnp.tables import Table

# A row's log density is a difference of terms of order x log x. At these counts float32 and
# float64 each leave it an error of about a thousandth.
_MAX_FLOAT32_COUNT, _MAX_COUNT = 1024, 1e12


def as_counts(table: Table, family: str) -> Any:
    data = table.numbers(family)
    table.require((data >= 0) & (data % 1 == 0), f"{family} needs whole numbers from 0")
    table.require(data <= _MAX_COUNT, f"{family} takes counts up to {_MAX_COUNT:g}")
    return data


def log_factorial(counts: Any) -> Any:
    """0 where a count is missing."""
    special = jax.scipy.special if is_traced(counts) else scipy.special
    return special.gammaln(defaults.namespace(counts).nan_to_num(counts) + 1)


def counts_need_float64(counts: Any, *parameters: Any) -> bool:
    is_extreme = any(((each < 1e-10) | (each > 1e6)).any() for each in parameters)
    return is_extreme or (counts > _MAX_FLOAT32_COUNT).any()


class DiscreteFamily(Family):
    def is_discrete(self, table: Table, column: int) -> bool:
        return True


class Poisson(DiscreteFamily):
    """x ~ Poisson(lambda), lambda ~ Gamma(shape, rate), in each column. Each is a number or [d].

    By default `shape` is 1, and `rate` makes the base's mean that of the column.
    """

    shape: Any = None
    rate: Any = None

    def __post_init__(self) -> None:
        defaults.check_parameters(self, positive=("shape", "rate"))

    def resolve(self, table: Table) -> Self:
        data = as_counts(table, "Poisson")
        defaults.check_shapes(self, data.shape[1], dict.fromkeys(vars(self), 1))
        family = defaults.filled(self, shape=lambda: 1.0)
        mean = defaults.namespace(data).maximum(defaults.over_rows("mean", data), 1 / len(data))
        return defaults.filled(family, rate=lambda: family.shape / mean)

    def standardize(self, table: Table) -> Standardized:
        data = as_counts(table, "Poisson")
        kernel = per_column(PoissonKernel(self.shape, self.rate), data.shape[1])
        return Standardized(kernel, data, -log_factorial(data).sum(1))

    def components(self, kernel: Any, parameters: Any) -> dict[str, Any]:
        return {"mean": parameters[1].T}

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        return rng.poisson(components["mean"])


class PoissonKernel(AdditiveKernel):
    """Densities leave out the factor 1 / x!."""

    shape: Any
    rate: Any

    def needs_float64(self, data: Any) -> bool:
        return counts_need_float64(data, self.shape, self.rate, self.shape / self.rate)

    def distance(self, x: Array, y: Array) -> Array:
        return super().distance(jnp.sqrt(x), jnp.sqrt(y))

    def statistics(self, x: Array) -> tuple[Array, Array]:
        return jnp.ones_like(x), x

    def column_marginal(self, sums: tuple[Array, Array]) -> Array:
        count, total = sums
        return (
            log_rising(self.shape, total)
            - self.shape * jnp.log1p(count / self.rate)
            - total * jnp.log(self.rate + count)
        )

    def column_predictive(self, sums: tuple[Array, Array], x: Array, is_member: ArrayLike) -> Array:
        count, total = sums
        posterior = PoissonKernel(
            self.shape + (total - is_member * x), self.rate + (count - is_member)
        )
        return posterior.column_marginal(self.statistics(x))

    def column_parameters(self, key: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        count, total = sums
        log_means = log_gamma(key, self.shape + total) - jnp.log(self.rate + count)
        return log_means, jnp.exp(log_means)

    def column_likelihood(self, parameters: tuple[Array, Array], x: Array) -> Array:
        log_means, means = parameters
        return x * log_means - means
