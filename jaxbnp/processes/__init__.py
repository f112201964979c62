"""Draws from the Dirichlet and Pitman-Yor processes themselves.

Every function is pure and takes a key first. Parameters broadcast, `sample_shape` adds leading
axes of independent draws, and `jit` and `vmap` apply over keys and parameters alike.
"""

from jaxbnp.processes.measures import Measure, posterior_measure, random_measure
from jaxbnp.processes.partitions import (
    canonical_labels,
    chinese_restaurant,
    finite_dirichlet_partition,
    stick_breaking_partition,
)
from jaxbnp.processes.weights import log_stick_weights, stick_weights

__all__ = [
    "Measure",
    "canonical_labels",
    "chinese_restaurant",
    "finite_dirichlet_partition",
    "log_stick_weights",
    "posterior_measure",
    "random_measure",
    "stick_breaking_partition",
    "stick_weights",
]
