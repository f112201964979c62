"""Bayesian nonparametrics on JAX."""

from jaxbnp.priors import DirichletProcess, PitmanYor

__all__ = ["DirichletProcess", "PitmanYor"]
