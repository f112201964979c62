"""Families of mixture components."""

from jaxbnp.families.base import ConjugateFamily, Family
from jaxbnp.families.gaussian import Gaussian

__all__ = ["ConjugateFamily", "Family", "Gaussian"]
