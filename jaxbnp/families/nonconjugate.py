"""Any NumPyro likelihood with any continuous base. Its parameters are kept and Metropolis-updated."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnp.families.base import Family, Kernel, Standardized
from jaxbnp.families.counts import counts_need_float64
from jaxbnp.families.defaults import over_rows
from jaxbnp.hyperpriors import unvalidated
from jaxbnp.numerics.backend import on_host
from jaxbnp.numerics.rows import Members
from jaxbnp.parameters import is_distribution, is_traced
from jaxbnp.tables import Table

_NUM_PROBES = 64


class Nonconjugate(Family):
    """`Nonconjugate(lambda loc, scale: StudentT(4, loc, scale), {"loc": ..., "scale": ...})`.

    Attributes:
        likelihood: from one component's parameters, by name, to the NumPyro distribution of a row.
            It has the shape [d], or is for one value and applies to each column.
        base: for each parameter, a continuous NumPyro distribution with that parameter's shape.
    """

    likelihood: Callable[..., Any]
    base: Mapping[str, Any]

    static_fields = ("likelihood",)

    def __post_init__(self) -> None:
        if not callable(self.likelihood) or is_distribution(self.likelihood):
            raise TypeError("likelihood must be a function from parameters to a distribution")
        if not (isinstance(self.base, Mapping) and self.base):
            raise TypeError("base must be a dict from parameter names to NumPyro distributions")
        for name, law in self.base.items():
            if not is_distribution(law) or law.support.is_discrete:
                raise TypeError(f"base[{name!r}] must be a continuous NumPyro distribution")
        vars(self)["base"] = dict(self.base)

    def standardize(self, table: Table) -> Standardized:
        data = table.numbers("Nonconjugate")
        base = {name: unvalidated(law) for name, law in self.base.items()}
        kernel = NonconjugateKernel(self.likelihood, base, None)
        row = jax.eval_shape(lambda: jnp.empty(kernel.row_law(jnp.zeros(kernel.size)).shape()))
        if row.shape not in ((), data.shape[1:]):
            raise ValueError(
                f"the likelihood is for rows of shape {row.shape}, but data has {data.shape[1]} "
                "column(s)"
            )
        if is_traced(kernel, data):
            return Standardized(
                kernel.replace(spreads=_probe(kernel)[1]), data, np.zeros(len(data))
            )
        probes, spreads = on_host(_probe, kernel)
        is_possible = on_host(_is_possible, kernel, probes, data)
        if is_possible.shape != data.shape:
            is_partial = np.isnan(data).any(1) & ~np.isnan(data).all(1)
            if is_partial.any():
                raise ValueError(
                    f"row {is_partial.argmax()} is partly missing, which a multivariate likelihood "
                    "cannot integrate out. Use one with independent columns, or Gaussian."
                )
        table.require(is_possible.reshape(len(data), -1), "the likelihood gives it no density")
        return Standardized(kernel.replace(spreads=spreads), data, np.zeros(len(data)))

    def components(self, kernel: "NonconjugateKernel", parameters: Any) -> dict[str, Any]:
        return on_host(_constrain_all, kernel, parameters)

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        def draw(key: Array, values: dict[str, Array]) -> Array:
            law = self.likelihood(**values)
            return law.sample(key, () if law.shape() else (len(table.names),))

        keys = jax.random.split(
            jax.random.key(rng.integers(2**31)), len(jax.tree.leaves(components)[0])
        )
        with jax.enable_x64():
            return np.asarray(jax.vmap(draw)(keys, components))

    def example(self) -> Any:
        """The likelihood at one fixed value of the parameters, which tells two functions apart."""
        kernel = NonconjugateKernel(self.likelihood, dict(self.base), None)
        with jax.enable_x64():
            return kernel.row_law(jnp.linspace(0.3, 0.9, kernel.size))

    def is_discrete(self, table: Table, column: int) -> bool:
        return self.example().is_discrete


def _constrain_all(kernel: "NonconjugateKernel", positions: Array) -> dict[str, Array]:
    return jax.vmap(kernel.constrain, 1)(positions)[0]


def _probe(kernel: "NonconjugateKernel") -> tuple[Array, Array]:
    """Some draws from the base, and their spread."""
    probes = kernel.sample_base(jax.random.key(0), _NUM_PROBES)
    return probes, jnp.diff(jnp.quantile(probes, jnp.array([0.16, 0.84]), axis=1), axis=0)[0] / 2


def _is_possible(kernel: "NonconjugateKernel", probes: Array, data: Array) -> Array:
    """Whether each value, or row, is in the support. One that moves with the parameters is not judged."""
    supports = jax.vmap(lambda position: jax.tree.leaves(kernel.row_law(position).support), 1)(
        probes
    )
    moves = sum((bound != bound[0]).any() for bound in map(jnp.asarray, supports)) > 0
    return kernel.row_law(probes[:, 0]).support(data) | moves


class Atoms(NamedTuple):
    size: Array
    position: Array  # [parameters, ...], unconstrained
    log_likelihood: Array


class NonconjugateKernel(Kernel):
    """A component's parameters are one vector on NumPyro's unconstrained scales."""

    likelihood: Callable[..., Any]
    base: dict[str, Any]
    spreads: Any  # [parameters], of the base
    positions: Any = None  # [parameters, slots]; a chain's own, which `Mixture.given` sets

    static_fields = ("likelihood",)

    def _layout(self) -> list[tuple[str, Any, tuple[int, ...]]]:
        from numpyro.distributions import biject_to

        maps = {name: biject_to(self.base[name].support) for name in sorted(self.base)}
        return [(name, to, to.inverse_shape(self.base[name].shape())) for name, to in maps.items()]

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for *_, shape in self._layout())

    def constrain(self, position: Array) -> tuple[dict[str, Array], Array, Array]:
        """One component's parameters, their log density under the base, and the log Jacobian."""
        values, log_base, log_jacobian = {}, jnp.zeros(()), jnp.zeros(())
        for name, transform, shape in self._layout():
            own, position = (
                position[: math.prod(shape)].reshape(shape),
                position[math.prod(shape) :],
            )
            values[name] = transform(own)
            log_base += self.base[name].log_prob(values[name]).sum()
            log_jacobian += transform.log_abs_det_jacobian(own, values[name]).sum()
        return values, log_base, log_jacobian

    def row_law(self, position: Array) -> Any:
        law = self.likelihood(**self.constrain(position)[0])
        if not is_distribution(law):
            raise TypeError(f"likelihood must return a NumPyro distribution, got {type(law)}")
        return unvalidated(law)

    def row_likelihood(self, position: Array, rows: Array) -> Array:
        """Of `rows` [..., d], without their missing values."""
        law, is_missing = self.row_law(position), jnp.isnan(rows)
        is_valid = law.support(rows)
        # A value that is left out must not put NaN into the gradient either.
        is_left_out = ~is_valid.reshape(*rows.shape[:-1], -1) | is_missing
        log_probs = law.log_prob(jnp.where(is_left_out, law.support.feasible_like(rows), rows))
        log_probs = jnp.where(is_valid & ~jnp.isnan(log_probs), log_probs, -jnp.inf)
        return (
            jnp.where(is_missing.any(-1), 0, log_probs)
            if law.event_shape
            else jnp.where(is_missing, 0, log_probs).sum(-1)
        )

    def sample_base(self, key: Array, count: int) -> Array:
        keys, layout = jax.random.split(key, len(self.base)), self._layout()
        draws = [
            transform.inv(self.base[name].sample(key, (count,))).reshape(count, -1)
            for key, (name, transform, _) in zip(keys, layout, strict=True)
        ]
        return jnp.hstack(draws).T.astype(float)

    def num_statistics(self, num_columns: int) -> int:
        return 10 * (self.size + num_columns)

    def needs_float64(self, data: Any) -> bool:
        # Nothing is centred here, so an offset costs digits, and so does a large count.
        sizes, spreads = over_rows("max", np.abs(data)), over_rows("std", data)
        is_discrete = jax.eval_shape(lambda: self.row_law(jnp.zeros(self.size))).is_discrete
        is_offset = (sizes > 1e3 * spreads) & (spreads > 0) | (sizes > 1e12)
        return bool(is_offset.any() or (is_discrete and counts_need_float64(sizes)))

    def empty(self, x: Array) -> Atoms:
        zeros = jnp.zeros(x.shape[1:])
        return Atoms(zeros, jnp.zeros((self.size, *zeros.shape)), zeros)

    def summarize(self, members: Members) -> Atoms:
        def log_likelihoods(rows: Array, slots: Array) -> Array:
            own = jnp.take(self.positions.T, slots, 0, mode="clip")
            return jax.vmap(self.row_likelihood)(own, rows)

        return Atoms(members.sizes(), self.positions, members.sum(log_likelihoods))

    def log_marginal(self, clusters: Atoms) -> Array:
        return clusters.log_likelihood + jax.vmap(self.constrain, 1)(clusters.position)[1]

    def sample_parameters(self, key: Array, clusters: Atoms) -> Array:
        return jnp.where(
            clusters.size > 0, clusters.position, self.sample_base(key, len(clusters.size))
        )

    def log_likelihood(self, parameters: Array, columns: Array) -> Array:
        return jax.vmap(self.row_likelihood, (1, None))(parameters, columns.T)
