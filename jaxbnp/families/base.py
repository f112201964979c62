"""What the samplers ask of a family of components."""

import abc
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxbnp.numerics import linalg
from jaxbnp.numerics.rows import Members
from jaxbnp.pytree import Pytree

# A pytree of arrays that end in the same batch axes (slots, chains), with a field `size`.
Clusters = Any
# A pytree of arrays that end in the same batch axes.
Parameters = Any


class Standardized(NamedTuple):
    """The same model in the coordinates that sampling is most accurate in."""

    family: "ConjugateFamily"
    data: Any
    log_jacobian: Any  # added to a log density of the new data, it gives that of the old


class Family(Pytree, abc.ABC):
    """A component's likelihood and base measure, as users state them."""

    @abc.abstractmethod
    def standardize(self, data: Any) -> Standardized:
        """Fill in parameters left out, and change coordinates.

        `data` [n, d] is a NumPy float64 array where its values are known, and else traced.
        """


class ConjugateFamily(Family):
    """A family whose component parameters integrate out.

    A row `x` has its d columns first, and then batch axes that broadcast with the clusters'.
    """

    def standardize(self, data: Any) -> Standardized:
        return Standardized(self, data, 0.0)

    def needs_float64(self, data: Any) -> bool:
        """Whether float32 would distort the parameters or `data`. ValueError if float64 would."""
        return False

    def distance(self, x: Array, y: Array) -> Array:
        """Roughly how unlike two rows are. It guides starts and proposals, and biases nothing."""
        return linalg.total(jnp.square(x - y))

    @abc.abstractmethod
    def empty(self, x: Array) -> Clusters:
        """Clusters with no rows, which stand for the base measure, in the batch shape of `x`."""

    @abc.abstractmethod
    def summarize(self, members: Members) -> Clusters:
        """The clusters [slots] that `members` make."""

    @abc.abstractmethod
    def add(self, clusters: Clusters, x: Array) -> Clusters: ...

    @abc.abstractmethod
    def remove(self, clusters: Clusters, x: Array) -> Clusters:
        """Called only where `log_predictive` vouched for this member."""

    @abc.abstractmethod
    def log_predictive(self, clusters: Clusters, x: Array, is_member: ArrayLike = False) -> Array:
        """log p(x | the cluster's other rows).

        NaN for a member that cannot be taken out accurately: the sampler then adds up the other
        rows anew.
        """

    @abc.abstractmethod
    def log_marginal(self, clusters: Clusters) -> Array:
        """log p(the cluster's rows), which is 0 for an empty one."""

    @abc.abstractmethod
    def sample_parameters(self, key: Array, clusters: Clusters) -> Parameters:
        """Draw each component's parameters given its rows."""

    @abc.abstractmethod
    def log_likelihood(self, parameters: Parameters, columns: Array) -> Array:
        """log p(row | parameters) [components, n], for the rows of `columns` [d, n]."""
