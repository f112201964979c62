"""Priors on partitions."""

from jaxbnp.priors.base import Prior
from jaxbnp.priors.elicitation import concentration_for, truncation_for
from jaxbnp.priors.finite import FiniteDirichlet
from jaxbnp.priors.finite_mixtures import MixtureOfFiniteMixtures
from jaxbnp.priors.pitman_yor import DirichletProcess, PitmanYor

__all__ = [
    "DirichletProcess",
    "FiniteDirichlet",
    "MixtureOfFiniteMixtures",
    "PitmanYor",
    "Prior",
    "concentration_for",
    "truncation_for",
]
