"""Bayesian nonparametrics on JAX."""

from jaxbnp import priors, processes, samplers
from jaxbnp.families import Gaussian
from jaxbnp.fit import fit
from jaxbnp.mixture import Mixture
from jaxbnp.posterior import Posterior
from jaxbnp.priors import DirichletProcess, PitmanYor
from jaxbnp.runner import TooManyClustersError

__version__ = "0.1.0"
__all__ = [
    "DirichletProcess",
    "Gaussian",
    "Mixture",
    "PitmanYor",
    "Posterior",
    "TooManyClustersError",
    "fit",
    "priors",
    "processes",
    "samplers",
]
