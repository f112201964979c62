"""Families of mixture components."""

from jaxbnp.families.base import Family
from jaxbnp.families.columns import ColumnFamily
from jaxbnp.families.counts import Poisson
from jaxbnp.families.discrete import Bernoulli, Binomial, Categorical, Multinomial
from jaxbnp.families.gaussian import DiagonalGaussian, Gaussian
from jaxbnp.families.location import GaussianLocation, UniformLocation
from jaxbnp.families.nonconjugate import Nonconjugate
from jaxbnp.families.product import Product

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "ColumnFamily",
    "DiagonalGaussian",
    "Family",
    "Gaussian",
    "GaussianLocation",
    "Multinomial",
    "Nonconjugate",
    "Poisson",
    "Product",
    "UniformLocation",
]
