"""Bayesian nonparametrics on JAX."""

from jaxbnp import priors, processes, samplers
from jaxbnp.archive import ArchiveError
from jaxbnp.families import Gaussian
from jaxbnp.fit import fit
from jaxbnp.mixture import Mixture
from jaxbnp.posterior import Posterior
from jaxbnp.priors import DirichletProcess, PitmanYor
from jaxbnp.runner.run import Interrupted
from jaxbnp.runner.workers import TooManyClustersError

__version__ = "0.1.0"
__all__ = [
    "DirichletProcess",
    "Gaussian",
    "ArchiveError",
    "Interrupted",
    "Mixture",
    "PitmanYor",
    "Posterior",
    "TooManyClustersError",
    "fit",
    "priors",
    "processes",
    "samplers",
]
