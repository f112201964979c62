"""Draws from the posterior of a mixture."""

import dataclasses

import numpy as np

from jaxbnp.families import Family
from jaxbnp.priors import Prior


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """Traces are NumPy arrays [chains, samples], with one sample for each sweep after warm-up.

    Attributes:
        num_clusters: the number of occupied clusters.
        entropy: -sum (n_k / n) log(n_k / n) over the cluster sizes.
        log_joint: log p(data, partition) in the data's units, component parameters integrated out.
        final_labels: [chains, n], each chain's last partition. Equal labels share a cluster.
        prior, family: the model as it was given.
        sampler: "blocked" or "collapsed".
    """

    num_clusters: np.ndarray
    entropy: np.ndarray
    log_joint: np.ndarray
    learned: dict
    final_labels: np.ndarray
    prior: Prior
    family: Family
    sampler: str

    @property
    def concentration(self) -> np.ndarray:
        return self._constant_trace("concentration")

    @property
    def discount(self) -> np.ndarray:
        return self._constant_trace("discount")

    def _constant_trace(self, name: str) -> np.ndarray:
        return np.broadcast_to(getattr(self.prior, name), self.num_clusters.shape)

    def num_clusters_pmf(self) -> np.ndarray:
        """P(K = k | data) at index k, up to the largest k drawn."""
        return np.bincount(self.num_clusters.ravel()) / self.num_clusters.size

    def __repr__(self) -> str:
        num_chains, num_samples = self.num_clusters.shape
        return (
            f"<Posterior of {self.prior}: {num_chains:,} {self.sampler} chains x {num_samples:,} "
            f"samples, {self.num_clusters.mean():.2f} clusters on average>"
        )
