"""The classical mixture with a fixed number of components."""

from typing import Any

import jax.numpy as jnp

from jaxbnp.hyperpriors import Hyperprior
from jaxbnp.parameters import as_count, is_distribution, is_traced
from jaxbnp.priors.pitman_yor import as_concentration
from jaxbnp.priors.two_parameter import TwoParameterPrior


class FiniteDirichlet(TwoParameterPrior):
    """Weights ~ Dirichlet(concentration / M, ...) over M = `num_components` components.

    This is the two-parameter form with the discount -concentration / M. The concentration may be a
    NumPyro distribution, and is then learned.
    """

    num_components: Any = None

    def __post_init__(self) -> None:
        if is_distribution(self.num_components):
            raise TypeError("to learn num_components, use MixtureOfFiniteMixtures")
        vars(self).update(concentration=as_concentration(self.concentration))
        if not is_traced(self.num_components):
            vars(self).update(num_components=as_count("num_components", self.num_components))

    @property
    def discount(self) -> Any:
        return -self.concentration / self.num_components

    def unoccupied_mass(self, num_clusters: Any) -> Any:
        return jnp.maximum(self.num_components - num_clusters, 0) * -self.discount

    def is_valid(self) -> Any:
        return (self.concentration > 0) & (self.num_components >= 1)

    def needs_float64(self) -> bool:
        is_fixed = not isinstance(self.concentration, Hyperprior)
        return self.num_components > 2**24 or (is_fixed and not 1e-20 < -self.discount < 1e20)
