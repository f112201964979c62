"""The model: a prior on partitions and a family of components."""

from typing import Any

import jax
import numpy as np

from jaxbnp.families import Family
from jaxbnp.parameters import as_count, is_traced
from jaxbnp.priors import Prior
from jaxbnp.pytree import Pytree
from jaxbnp.tables import as_table


class Mixture(Pytree):
    """A pytree in which only `max_clusters`, the number of cluster slots, is static."""

    prior: Prior
    family: Any
    max_clusters: int = 32

    static_fields = ("max_clusters",)

    def __post_init__(self) -> None:
        if not isinstance(self.prior, Prior):
            raise TypeError(f"prior must be a prior such as DirichletProcess(), got {self.prior!r}")
        if not isinstance(self.family, Family):
            raise TypeError(f"family must be a family such as Gaussian(), got {self.family!r}")
        vars(self)["max_clusters"] = as_count("max_clusters", self.max_clusters)

    def standardize(self, data: Any) -> tuple["Mixture", Any, Any]:
        """The model and data [n, d] that kernels run on, and the log Jacobian of the change.

        As far as nothing is traced this runs in NumPy float64, before any rounding to float32.
        """
        for path, leaf in jax.tree.leaves_with_path(self.prior):
            if np.ndim(leaf):
                name = jax.tree_util.keystr(path, simple=True)
                raise ValueError(f"{name} must be one number, got shape {np.shape(leaf)}")
        table = as_table(data)
        family = jax.tree.map(
            lambda leaf: leaf if is_traced(leaf) else np.asarray(leaf), self.family
        )
        family, table, log_jacobian = family.standardize(table)
        return Mixture(self.prior.standardize(), family, self.max_clusters), table, log_jacobian

    is_conjugate = True
    learns_family = False

    def given(self, latent, rows): return self, rows

    def needs_float64(self, data: Any) -> bool:
        """Whether float32 would distort this standardized model or its data, as far as known."""
        return (not is_traced(self.family, data) and self.family.needs_float64(data)) or (
            not is_traced(self.prior) and self.prior.needs_float64()
        )
