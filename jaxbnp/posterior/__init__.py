"""The result of a fit."""

from jaxbnp.posterior.result import Posterior

__all__ = ["Posterior"]
