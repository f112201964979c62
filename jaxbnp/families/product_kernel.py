"""The formulas of a product of families: each part on its own columns, and the results added."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbnp.families.base import Clusters, ConjugateKernel, Parameters
from jaxbnp.numerics.linalg import add_all
from jaxbnp.numerics.rows import Members


class ProductClusters(NamedTuple):
    parts: tuple[Clusters, ...]

    @property
    def size(self) -> Array:
        return self.parts[0].size


class ProductKernel(ConjugateKernel):
    parts: tuple[ConjugateKernel, ...]
    widths: tuple[int, ...]  # each part's number of columns

    static_fields = ("widths",)

    @property
    def spans(self) -> list[slice]:
        return [
            *itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *self.widths]).tolist()))
        ]

    def _split(self, x: Any) -> list[Any]:
        return [x[span] for span in self.spans]

    def _each(self, method: str, *arguments: Any) -> tuple[Any, ...]:
        """Call each part's `method` on its own item of each of `arguments`."""
        return tuple(
            getattr(part, method)(*own) for part, *own in zip(self.parts, *arguments, strict=False)
        )

    @property
    def prefers_blocked(self) -> bool:  # type: ignore[override]
        return any(part.prefers_blocked for part in self.parts)

    def needs_float64(self, data: Any) -> bool:
        return any(self._each("needs_float64", [data[:, span] for span in self.spans]))

    def num_statistics(self, num_columns: int) -> int:
        return sum(self._each("num_statistics", self.widths))

    def distance(self, x: Array, y: Array) -> Array:
        return add_all(self._each("distance", self._split(x), self._split(y)))

    def bounded_columns(self, x: Array) -> Array:
        return jnp.concatenate(self._each("bounded_columns", self._split(x)))

    def empty(self, x: Array) -> ProductClusters:
        return ProductClusters(self._each("empty", self._split(x)))

    def summarize(self, members: Members) -> ProductClusters:
        return ProductClusters(self._each("summarize", map(members.columns, self.spans)))

    def add(self, clusters: ProductClusters, x: Array) -> ProductClusters:
        return ProductClusters(self._each("add", clusters.parts, self._split(x)))

    def remove(self, clusters: ProductClusters, x: Array) -> ProductClusters:
        return ProductClusters(self._each("remove", clusters.parts, self._split(x)))

    def log_predictive(
        self, clusters: ProductClusters, x: Array, is_member: ArrayLike = False
    ) -> Array:
        flags = itertools.repeat(is_member)
        return add_all(self._each("log_predictive", clusters.parts, self._split(x), flags))

    def log_predictive_of_observed(
        self, clusters: ProductClusters, x: Array, is_imputed: Array
    ) -> Array:
        rows = map(self._split, (x, is_imputed))
        return add_all(self._each("log_predictive_of_observed", clusters.parts, *rows))

    def log_marginal(self, clusters: ProductClusters) -> Array:
        return add_all(self._each("log_marginal", clusters.parts))

    def sample_parameters(self, key: Array, clusters: ProductClusters) -> Parameters:
        return self._each(
            "sample_parameters", jax.random.split(key, len(self.parts)), clusters.parts
        )

    def log_likelihood(self, parameters: Parameters, columns: Array) -> Array:
        return add_all(self._each("log_likelihood", parameters, self._split(columns)))

    def impute(
        self, key: Array, parameters: Parameters, x: Array, is_imputed: Array
    ) -> tuple[Array, Array]:
        keys, rows = jax.random.split(key, len(self.parts)), map(self._split, (x, is_imputed))
        log_densities, redrawn = zip(*self._each("impute", keys, parameters, *rows), strict=True)
        return add_all(log_densities), jnp.concatenate(redrawn)

    def learned_likelihoods(
        self, parameters: Parameters, is_occupied: Array
    ) -> dict[str, Callable[[Array], Array]]:
        each = self._each("learned_likelihoods", parameters, itertools.repeat(is_occupied))
        return {f"parts.{i}.{name}": own[name] for i, own in enumerate(each) for name in own}

    def check_learned(self, values: dict[str, Any], reaches: Any) -> None:
        for index, (part, own) in enumerate(zip(self.parts, self._split(reaches), strict=True)):
            prefix = f"parts.{index}."
            part.check_learned({name.removeprefix(prefix): values[name] for name in values}, own)
