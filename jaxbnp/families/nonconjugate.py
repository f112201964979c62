"""Any NumPyro likelihood with any continuous base."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxbnp.families.base import Family, Standardized
from jaxbnp.families.nonconjugate_kernel import NonconjugateKernel
from jaxbnp.hyperpriors import unvalidated
from jaxbnp.numerics.backend import on_host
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

    def components(self, kernel: NonconjugateKernel, parameters: Any) -> dict[str, Any]:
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


def _constrain_all(kernel: NonconjugateKernel, positions: Array) -> dict[str, Array]:
    return jax.vmap(kernel.constrain, 1)(positions)[0]


def _probe(kernel: NonconjugateKernel) -> tuple[Array, Array]:
    """Some draws from the base, and their spread."""
    probes = kernel.sample_base(jax.random.key(0), _NUM_PROBES)
    return probes, jnp.diff(jnp.quantile(probes, jnp.array([0.16, 0.84]), axis=1), axis=0)[0] / 2


def _is_possible(kernel: NonconjugateKernel, probes: Array, data: Array) -> Array:
    """Whether each value, or row, is in the support, unless that moves with the parameters."""
    supports = jax.vmap(lambda position: jax.tree.leaves(kernel.row_law(position).support), 1)(
        probes
    )
    moves = sum((bound != bound[0]).any() for bound in map(jnp.asarray, supports)) > 0
    return kernel.row_law(probes[:, 0]).support(data) | moves
