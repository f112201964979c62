"""Counts of outcomes under Dirichlet probabilities: the formulas of all the discrete families."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbnp.families import defaults
from jaxbnp.families.base import Standardized
from jaxbnp.families.columns import AdditiveKernel
from jaxbnp.families.counts import counts_need_float64, log_factorial
from jaxbnp.numerics import linalg
from jaxbnp.numerics.random import log_gamma
from jaxbnp.numerics.special import log_rising

# Up to so many outcomes a written-out likelihood beats a matrix product.
_MAX_UNROLLED = 24


class DirichletKernel(AdditiveKernel):
    """A row has a count for each outcome of each variable, and then each variable's total.

    A total enters the marginal likelihood just as a count does, with the sum of its variable's
    concentrations and the opposite sign. A missing variable is all zeros. Densities leave out the
    multinomial coefficient.
    """

    concentration: Any
    sign: Any
    num_outcomes: tuple[int, ...]  # of each variable
    has_single_trials: bool

    static_fields = ("num_outcomes", "has_single_trials")

    @classmethod
    def standardize(
        cls, counts: Any, concentration: Any, num_outcomes: tuple[int, ...], has_single_trials: bool
    ) -> Standardized:
        """From `counts` [n, outcomes] and `concentration` [outcomes]."""
        xp, firsts = defaults.namespace(counts, concentration), np.cumsum([0, *num_outcomes[:-1]])

        def with_totals(array: Any) -> Any:
            parts = xp.split(array, firsts[1:], axis=-1)
            return xp.concatenate([array, *(part.sum(-1, keepdims=True) for part in parts)], -1)

        sign = np.repeat([1.0, -1.0], [sum(num_outcomes), len(num_outcomes)])
        kernel = cls(with_totals(concentration), sign, num_outcomes, has_single_trials)
        data = with_totals(counts)
        log_coefficients = np.zeros(len(data)) if has_single_trials else log_factorial(data) @ -sign
        return Standardized(kernel, data, log_coefficients)

    def needs_float64(self, data: Any) -> bool:
        return counts_need_float64(data, self.concentration)

    def num_statistics(self, num_columns: int) -> int:
        return num_columns

    def distance(self, x: Array, y: Array) -> Array:
        counts = slice(sum(self.num_outcomes))
        if not self.has_single_trials:
            x, y = (jnp.sqrt(row / jnp.maximum(row[counts].sum(0), 1)) for row in (x, y))
        return super().distance(x[counts], y[counts])

    def statistics(self, x: Array) -> Array:
        return x

    def column_marginal(self, sums: Array) -> Array:
        return self.sign * log_rising(self.concentration, sums)

    def column_predictive(self, sums: Array, x: Array, is_member: ArrayLike) -> Array:
        others = self.concentration + (sums - is_member * x)
        return self.sign * (
            x * jnp.log(others) if self.has_single_trials else log_rising(others, x)
        )

    def column_parameters(self, key: Array, sums: Array) -> Array:
        """Log probabilities [outcomes, components]."""
        count = len(self.num_outcomes)
        variables = np.repeat(np.arange(count), self.num_outcomes)
        log_draws = log_gamma(key, (self.concentration + sums)[:-count])
        log_draws -= jax.ops.segment_max(log_draws, variables, count)[variables]
        totals = jax.ops.segment_sum(jnp.exp(log_draws), variables, count)
        return log_draws - jnp.log(totals)[variables]

    def column_likelihood(self, parameters: Array, x: Array) -> Array:
        return parameters * x

    def log_likelihood(self, parameters: Array, columns: Array) -> Array:
        if len(parameters) <= _MAX_UNROLLED:
            return linalg.add_all(map(self.column_likelihood, parameters[..., None], columns))
        return linalg.einsum("ik,in->kn", parameters, columns[: len(parameters)])
