"""The formulas of a family whose component parameters are kept, not integrated out."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnp.families.base import Kernel
from jaxbnp.families.counts import counts_need_float64
from jaxbnp.families.defaults import over_rows
from jaxbnp.hyperpriors import unvalidated
from jaxbnp.numerics.rows import Members
from jaxbnp.parameters import is_distribution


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
            own, position = jnp.split(position, [math.prod(shape)])
            own = own.reshape(shape)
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
        if law.event_shape:
            return jnp.where(is_missing.any(-1), 0, log_probs)
        return jnp.where(is_missing, 0, log_probs).sum(-1)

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
