"""Tables of mixed columns: a family for each group, independent within a cluster."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxbnp.families import defaults
from jaxbnp.families.base import Clusters, ConjugateKernel, Family, Parameters, Standardized
from jaxbnp.numerics.linalg import add_all
from jaxbnp.numerics.rows import Members
from jaxbnp.parameters import is_traced
from jaxbnp.pytree import Pytree
from jaxbnp.tables import Table


class Group(Pytree):
    columns: tuple[Any, ...]
    family: Family

    static_fields = ("columns",)

    def positions(self, table: Table) -> list[int]:
        return list(map(table.position, self.columns))

    def of(self, table: Table) -> Table:
        return table.select(self.positions(table))


def _as_group(pair: Any) -> Group:
    if isinstance(pair, Group):
        return pair
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[1], Family)):
        raise TypeError(f"Product takes (columns, family) pairs or a dict of them, got {pair!r}")
    columns = tuple(np.atleast_1d(np.asarray(pair[0], object)))
    if not columns:
        raise ValueError(f"Product has no columns for its {type(pair[1]).__name__}")
    return Group(columns, pair[1])


class Constant(Family):
    """Within a `Product`, columns that say nothing about the clusters. They add no density."""

    def standardize(self, table: Table) -> Standardized:
        raise TypeError("Constant is only for some of the columns of a Product")

    def components(self, kernel: Any, parameters: Any) -> dict[str, Any]:
        return {}

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        return defaults.over_rows("max", table.values, np.nan)


def without_constant_columns(family: Family, table: Table) -> Family:
    """`family` on the columns that vary. Under a Gaussian the others would favour one cluster."""
    if is_traced(table.values):
        return family
    varies = defaults.over_rows("min", table.values) < defaults.over_rows("max", table.values)
    if varies.all() or not varies.any():
        return family
    varying, constant = ([table.names[i] for i in np.flatnonzero(v)] for v in (varies, ~varies))
    return Product([Group(tuple(varying), family), Group(tuple(constant), Constant())])


class Product(Family):
    """`Product({("length", "mass"): Gaussian(), "island": Categorical()})`, or a list of pairs.

    Columns are names or positions. Each column of the data belongs to exactly one group.
    """

    groups: Any

    def __post_init__(self) -> None:
        pairs = self.groups.items() if isinstance(self.groups, Mapping) else self.groups
        vars(self)["groups"] = tuple(
            map(_as_group, [pairs] if isinstance(pairs, Family) else pairs)
        )

    def resolve(self, table: Table) -> Self:
        named = [position for group in self.groups for position in group.positions(table)]
        for position, name in enumerate(table.names):
            if (count := named.count(position)) != 1:
                raise ValueError(f"column {name!r} is in {count} groups of the Product, not in one")
        groups: list[Group] = []
        for group in self.groups:
            part = group.of(table)
            family = group.family.resolve(part)
            if isinstance(family, Product):
                groups += [Group(own.of(part).names, own.family) for own in family.groups]
            else:
                groups.append(Group(part.names, family))
        return self.replace(groups=tuple(groups))

    @property
    def _modelled(self) -> list[Group]:
        return [group for group in self.groups if not isinstance(group.family, Constant)]

    def components(self, kernel: Any, parameters: Any) -> dict[str, Any]:
        if len(self._modelled) == 1:
            return {"parts": [self._modelled[0].family.components(kernel, parameters)]}
        parts = zip(self._modelled, kernel.parts, parameters, strict=True)
        return {"parts": [group.family.components(*own) for group, *own in parts]}

    def entries(self, components: dict[str, Any], table: Table) -> dict[tuple[str, Any], Any]:
        parts = zip(self._modelled, components["parts"], strict=True)
        each = [group.family.entries(own, group.of(table)) for group, own in parts]
        return {name: values for entries in each for name, values in entries.items()}

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        parts, own = iter(components["parts"]), jax.tree.leaves(components)[0]
        rows = np.empty((len(own), len(table.names)), object)
        for group in self.groups:
            part = {} if isinstance(group.family, Constant) else next(parts)
            rows[:, group.positions(table)] = group.family.draw_rows(rng, part, group.of(table))
        return rows if any(isinstance(value, str) for value in rows[0]) else rows.astype(float)

    def is_discrete(self, table: Table, column: int) -> bool:
        group = next(group for group in self.groups if column in group.positions(table))
        return group.family.is_discrete(group.of(table), group.positions(table).index(column))

    def standardize(self, table: Table) -> Standardized:
        parts = [group.family.standardize(group.of(table)) for group in self._modelled]
        if len(parts) == 1:
            return parts[0]
        kernels = tuple(part.kernel for part in parts if isinstance(part.kernel, ConjugateKernel))
        if len(kernels) < len(parts):
            raise TypeError(
                "a Product takes conjugate families only; give all columns to one Nonconjugate"
            )
        masks = [
            np.zeros(part.data.shape, bool) if part.is_imputed is None else part.is_imputed
            for part in parts
        ]
        return Standardized(
            ProductKernel(kernels, tuple(mask.shape[1] for mask in masks)),
            defaults.namespace(parts).hstack([part.data for part in parts]),
            sum(part.log_jacobians for part in parts),
            np.hstack(masks) if any(map(np.any, masks)) else None,
        )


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
