"""Conjugate families whose columns are independent within a cluster. Missing values drop out."""

import abc
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxbnp.families import defaults
from jaxbnp.families.base import ConjugateKernel, Family, Parameters, Standardized
from jaxbnp.numerics import linalg
from jaxbnp.numerics.rows import Members
from jaxbnp.tables import Table

# Columns in each turn of the likelihood's loop, written out so that they fuse.
_CHUNK = 8


class ColumnClusters(NamedTuple):
    size: Array
    sums: Any  # a pytree of [d, ...]


class ColumnKernel(ConjugateKernel):
    """Subclasses write elementwise formulas for one column. Every field has an entry for each."""

    @abc.abstractmethod
    def column_empty(self, x: Array) -> Any:
        """The `sums` of no values, given zeros `x`."""

    @abc.abstractmethod
    def column_sums(self, members: Members) -> Any:
        """The `sums` [d, slots] of all columns."""

    @abc.abstractmethod
    def column_update(self, sums: Any, x: Array, sign: Any) -> Any:
        """With the value `x` added if `sign` is 1, and taken out if it is -1."""

    @abc.abstractmethod
    def column_predictive(self, sums: Any, x: Array, is_member: ArrayLike) -> Array:
        """The log density of `x` given a cluster's other values."""

    @abc.abstractmethod
    def column_marginal(self, sums: Any) -> Array:
        """The log density of a cluster's values, with the parameters integrated out."""

    @abc.abstractmethod
    def column_parameters(self, key: Array, sums: Any) -> Parameters:
        """A draw of the parameters given a cluster's values, or from the base if it has none."""

    @abc.abstractmethod
    def column_likelihood(self, parameters: Parameters, x: Array) -> Array:
        """The log density of `x` given the parameters."""

    def empty(self, x: Array) -> ColumnClusters:
        zeros = jnp.zeros_like(x)
        return ColumnClusters(zeros[0], jax.vmap(type(self).column_empty)(self, zeros))

    def summarize(self, members: Members) -> ColumnClusters:
        return ColumnClusters(members.sizes(), self.column_sums(members))

    def _move(self, clusters: ColumnClusters, x: Array, sign: int) -> ColumnClusters:
        def move(kernel: ColumnKernel, sums: Any, x: Array) -> Any:
            changed = kernel.column_update(sums, x, sign)
            return jax.tree.map(lambda old, new: jnp.where(jnp.isnan(x), old, new), sums, changed)

        return ColumnClusters(clusters.size + sign, jax.vmap(move)(self, clusters.sums, x))

    def add(self, clusters: ColumnClusters, x: Array) -> ColumnClusters:
        return self._move(clusters, x, 1)

    def remove(self, clusters: ColumnClusters, x: Array) -> ColumnClusters:
        return self._move(clusters, x, -1)

    def log_predictive(
        self, clusters: ColumnClusters, x: Array, is_member: ArrayLike = False
    ) -> Array:
        def predict(kernel: ColumnKernel, sums: Any, x: Array) -> Array:
            return jnp.where(jnp.isnan(x), 0, kernel.column_predictive(sums, x, is_member))

        return linalg.total(jax.vmap(predict)(self, clusters.sums, x))

    def log_marginal(self, clusters: ColumnClusters) -> Array:
        return linalg.total(jax.vmap(type(self).column_marginal)(self, clusters.sums))

    def sample_parameters(self, key: Array, clusters: ColumnClusters) -> Parameters:
        # One call for all columns, where `vmap` would derive a key and run a generator for each.
        kernel = jax.tree.map(lambda leaf: jnp.asarray(leaf)[:, None], self)
        return kernel.column_parameters(key, clusters.sums)

    def log_likelihood(self, parameters: Parameters, columns: Array) -> Array:
        def of_column(index: Any) -> Array:
            kernel, own, x = jax.tree.map(
                lambda a: jnp.asarray(a)[index], (self, parameters, columns)
            )
            own = jax.tree.map(lambda leaf: leaf[:, None], own)
            return jnp.where(jnp.isnan(x), 0, kernel.column_likelihood(own, x))

        def add_chunk(chunk: Array, total: Array) -> Array:
            first = num_first + chunk * _CHUNK
            return total + linalg.add_all(of_column(first + offset) for offset in range(_CHUNK))

        num_first = len(columns) if len(columns) < 2 * _CHUNK else (len(columns) - 1) % _CHUNK + 1
        total = linalg.add_all(map(of_column, range(num_first)))
        num_chunks = (len(columns) - num_first) // _CHUNK
        return lax.fori_loop(0, num_chunks, add_chunk, total) if num_chunks else total


class AdditiveKernel(ColumnKernel):
    """A kernel whose `sums` are plain sums over a cluster's values."""

    @abc.abstractmethod
    def statistics(self, x: Array) -> Any:
        """What the value `x` adds to its cluster's `sums`: a tuple of arrays shaped like it."""

    def column_empty(self, x: Array) -> Any:
        return jax.tree.map(lambda _: jnp.zeros_like(x), self.statistics(x))

    def column_update(self, sums: Any, x: Array, sign: Any) -> Any:
        return jax.tree.map(lambda total, term: total + sign * term, sums, self.statistics(x))

    def column_predictive(self, sums: Any, x: Array, is_member: ArrayLike) -> Array:
        sign = jnp.where(is_member, -1.0, 1.0)
        changed = self.column_update(sums, x, sign)
        return sign * (self.column_marginal(changed) - self.column_marginal(sums))

    def column_sums(self, members: Members) -> Any:
        def terms(rows: Array, _: Array) -> Any:
            each = jax.vmap(type(self).statistics, (0, 1), 1)(self, rows)
            return jax.tree.map(lambda term: jnp.where(jnp.isnan(rows), 0, term), each)

        return members.sum(terms)


class ColumnFamily(AdditiveKernel, Family):
    """The base of a user's own conjugate family. Each field is a number, or one for each column."""

    # What `supports` asks, to end the sentence "row 3, column 'x' is -1, but ...".
    requirement: ClassVar[str] = "it must lie in the family's support"

    def __post_init__(self) -> None:
        defaults.check_parameters(self, positive=())

    def supports(self, values: Any) -> Any:
        """Whether each of `values` [n, d] can occur."""
        return True

    def standardize(self, table: Table) -> Standardized:
        data = table.numbers(type(self).__name__)
        defaults.check_shapes(
            self, data.shape[1], dict.fromkeys(set(vars(self)) - {*self.static_fields}, 1)
        )
        table.require(self.supports(data), self.requirement)
        return Standardized(per_column(self, data.shape[1]), data, np.zeros(len(data)))

    def components(self, kernel: Any, parameters: Any) -> dict[str, Any]:
        named = parameters if isinstance(parameters, dict) else {"parameter": parameters}
        leaves = jax.tree.leaves_with_path(named)
        return {jax.tree_util.keystr(path, simple=True, separator="."): x.T for path, x in leaves}

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        raise NotImplementedError(
            f"to sample new rows, {type(self).__name__} must define draw_rows"
        )


def per_column(kernel: Any, num_columns: int) -> Any:
    """`kernel` with each of its arrays broadcast to [d]."""
    xp = defaults.namespace(kernel)
    return jax.tree.map(lambda leaf: xp.broadcast_to(leaf, (num_columns,)), kernel)


def column_moments(members: Members) -> tuple[Array, Array, Array]:
    """The count, the mean and the sum of squares about it [d, slots] of the observed values.

    The first pass finds the means, so that the second does not cancel.
    """

    def sum_about(centers: Array) -> tuple[Array, Array, Array]:
        def terms(rows: Array, slots: Array) -> tuple[Array, Array, Array]:
            is_observed = ~jnp.isnan(rows)
            offsets = jnp.where(is_observed, rows - jnp.take(centers.T, slots, 0, mode="clip"), 0)
            return is_observed.astype(float), offsets, offsets * offsets

        counts, sums, squares = members.sum(terms)
        shifts = sums / jnp.maximum(counts, 1)
        return counts, centers + shifts, jnp.maximum(squares - sums * shifts, 0)

    zeros = jnp.zeros((members.tiles.values.shape[-1], members.num_slots))
    return sum_about(sum_about(zeros)[1])
