"""Components of a known width that differ only in where they lie."""

import math
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbnp.families import defaults
from jaxbnp.families.base import Family, Standardized
from jaxbnp.families.columns import ColumnKernel, column_moments, per_column
from jaxbnp.numerics.rows import Members
from jaxbnp.parameters import require
from jaxbnp.tables import Table

_LOG_ROOT_TAU = math.log(2 * math.pi) / 2
_Sums = tuple[Array, Array, Array]


def _needs_float64(data: Any, sensitivity: float) -> bool:
    """Rounding a row, times `sensitivity`, must stay under a thousandth of a component's width."""
    distances = np.nan_to_num(np.abs(data)).max(1)
    if distances.max() * sensitivity * np.finfo(np.float64).eps > 1e-3:
        raise ValueError(
            f"row {distances.argmax()} lies {distances.max():.3g} component widths from the "
            "base's centre, too far for float64. Look for placeholder values."
        )
    return distances.max() * sensitivity * np.finfo(np.float32).eps > 1e-3


class GaussianLocation(Family):
    """x ~ Normal(mu, sd), mu ~ Normal(mean, mean_sd), in each column. Each is a number or [d].

    By default `mean` is the column's median, `mean_sd` its standard deviation and `sd` half that.
    """

    mean: Any = None
    mean_sd: Any = None
    sd: Any = None

    def __post_init__(self) -> None:
        defaults.check_parameters(self, positive=("mean_sd", "sd"))

    def resolve(self, table: Table) -> Self:
        data = table.numbers("GaussianLocation")
        defaults.check_shapes(self, data.shape[1], dict.fromkeys(vars(self), 1))
        return defaults.filled(
            self,
            mean=lambda: defaults.over_rows("median", data),
            mean_sd=lambda: defaults.spread(data),
            sd=lambda: defaults.spread(data) / 2,
        )

    def standardize(self, table: Table) -> Standardized:
        data = table.numbers("GaussianLocation")
        kernel = per_column(GaussianLocationKernel((self.sd / self.mean_sd) ** 2), data.shape[1])
        return Standardized(
            kernel, (data - self.mean) / self.sd, defaults.log_jacobians(data, self.sd)
        )

    def components(self, kernel: Any, parameters: Any) -> dict[str, Any]:
        return {"mean": self.mean + self.sd * parameters.T}

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        return rng.normal(components["mean"], self.sd)


class GaussianLocationKernel(ColumnKernel):
    """x ~ Normal(mu, 1), mu ~ Normal(0, 1 / kappa). Sums are those of `column_moments`."""

    kappa: Any

    def needs_float64(self, data: Any) -> bool:
        is_extreme = (np.abs(np.log10(self.kappa)) > 20).any()
        return _needs_float64(data, math.sqrt(len(data)) / 4) or is_extreme

    def column_empty(self, x: Array) -> _Sums:
        return x, x, x

    def column_sums(self, members: Members) -> _Sums:
        return column_moments(members)

    def column_update(self, sums: _Sums, x: Array, sign: Any) -> _Sums:
        count, mean, squares = sums
        new_count = count + sign
        new_mean = mean + sign * (x - mean) / jnp.maximum(new_count, 1)
        new_squares = squares + sign * (x - mean) * (x - new_mean)
        is_held = new_count > 0
        return new_count, jnp.where(is_held, new_mean, 0), jnp.where(is_held, new_squares, 0)

    def column_predictive(self, sums: _Sums, x: Array, is_member: ArrayLike) -> Array:
        count, mean, _ = sums
        # Taking x out stretches its distance from the posterior mean by the ratio of precisions.
        precision = self.kappa + count
        others = self.kappa + (count - is_member)
        offset = (x - mean + mean * (self.kappa / precision)) * (precision / others)
        share = others / (others + 1)
        return (jnp.log(share) - share * offset * offset) / 2 - _LOG_ROOT_TAU

    def column_marginal(self, sums: _Sums) -> Array:
        count, mean, squares = sums
        distance = squares + mean * mean * count * (self.kappa / (self.kappa + count))
        return -count * _LOG_ROOT_TAU - (jnp.log1p(count / self.kappa) + distance) / 2

    def column_parameters(self, key: Array, sums: _Sums) -> Array:
        count, mean, _ = sums
        precision = self.kappa + count
        return mean * (count / precision) + jax.random.normal(key, mean.shape) / jnp.sqrt(precision)

    def column_likelihood(self, parameters: Array, x: Array) -> Array:
        return -jnp.square(x - parameters) / 2 - _LOG_ROOT_TAU


class UniformLocation(Family):
    """x ~ Uniform(mu - half_width, mu + half_width), mu ~ Uniform(low, high), in each column.

    Each is a number or [d]. By default a component has half the column's standard deviation, and
    `low` and `high` lie half a `half_width` outside the column's range.
    """

    low: Any = None
    high: Any = None
    half_width: Any = None

    def __post_init__(self) -> None:
        defaults.check_parameters(self, positive=("half_width",))

    def resolve(self, table: Table) -> Self:
        data = table.numbers("UniformLocation")
        defaults.check_shapes(self, data.shape[1], dict.fromkeys(vars(self), 1))
        family = defaults.filled(self, half_width=lambda: defaults.spread(data) * math.sqrt(3) / 2)
        family = defaults.filled(
            family,
            low=lambda: defaults.over_rows("min", data) - family.half_width / 2,
            high=lambda: defaults.over_rows("max", data) + family.half_width / 2,
        )
        require("high", family.high, lambda high, low: high > low, "above low", family.low)
        return family

    def standardize(self, table: Table) -> Standardized:
        data, width = table.numbers("UniformLocation"), self.half_width
        standard, reach = (
            (data - (self.low + self.high) / 2) / width,
            (self.high - self.low) / 2 / width,
        )
        wanted = "no uniform component can cover it: it must lie within half_width of [low, high]"
        table.require(abs(standard) < reach + 1, wanted)
        kernel = per_column(UniformLocationKernel(reach), data.shape[1])
        return Standardized(kernel, standard, defaults.log_jacobians(data, width))

    def components(self, kernel: Any, parameters: Any) -> dict[str, Any]:
        return {"mean": (self.low + self.high) / 2 + self.half_width * parameters.T}

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        return rng.uniform(
            components["mean"] - self.half_width, components["mean"] + self.half_width
        )


class UniformLocationKernel(ColumnKernel):
    """x ~ Uniform(mu - 1, mu + 1), mu ~ Uniform(-reach, reach).

    Sums are a count and the interval that is left for mu. Every formula rounds x - 1 and x + 1
    alike, so a drawn component always covers its own rows.
    """

    reach: Any

    # Whenever a row that bounds its cluster's interval is visited, the cluster is added up anew.
    prefers_blocked: ClassVar[bool] = True

    def needs_float64(self, data: Any) -> bool:
        # The interval shrinks as 1 / n, and rows on a grid can close it exactly.
        return _needs_float64(np.abs(data) + 1, len(data) / 32) or (self.reach < 1e-3).any()

    def bounded_columns(self, x: Array) -> Array:
        return x

    def column_empty(self, x: Array) -> _Sums:
        return x, x - self.reach, x + self.reach

    def column_sums(self, members: Members) -> _Sums:
        def ends(rows: Array, _: Array) -> Any:
            return [jnp.where(jnp.isnan(rows), -jnp.inf, end) for end in (rows - 1, -(rows + 1))]

        low, high = (jnp.maximum(end, -self.reach[:, None]) for end in members.max(ends))
        return members.sum(lambda rows, _: (~jnp.isnan(rows)).astype(float)), low, -high

    def column_update(self, sums: _Sums, x: Array, sign: Any) -> _Sums:
        count, low, high = sums
        return count + sign, jnp.maximum(low, x - 1), jnp.minimum(high, x + 1)

    def column_predictive(self, sums: _Sums, x: Array, is_member: ArrayLike) -> Array:
        (_, low, high), (_, new_low, new_high) = sums, self.column_update(sums, x, 1)
        share = jnp.where(new_high > new_low, (new_high - new_low) / (high - low), 0)
        is_bound = (x - 1 >= low) | (x + 1 <= high)
        return jnp.where(is_member & is_bound, jnp.nan, jnp.log(share / 2))

    def column_marginal(self, sums: _Sums) -> Array:
        count, low, high = sums
        return jnp.log(jnp.maximum(high - low, 0) / (2 * self.reach)) - count * math.log(2)

    def column_parameters(self, key: Array, sums: _Sums) -> Array:
        _, low, high = sums
        return jnp.minimum(low + jax.random.uniform(key, low.shape) * (high - low), high)

    def column_likelihood(self, parameters: Array, x: Array) -> Array:
        return jnp.where((x - 1 <= parameters) & (parameters <= x + 1), -math.log(2), -jnp.inf)
