"""The processes as NumPyro distributions, and Gibbs updates to run beside NUTS."""

from jaxbnp.distributions.gibbs import nuts_with_gibbs, observe_mixture
from jaxbnp.distributions.measures import DiscreteMeasure, MarginalMixture, random_measure
from jaxbnp.distributions.restaurant import ChineseRestaurantProcess
from jaxbnp.distributions.sticks import LogitSticks, StickBreaking, StickBreakingReparam

__all__ = [
    "ChineseRestaurantProcess",
    "DiscreteMeasure",
    "LogitSticks",
    "MarginalMixture",
    "StickBreaking",
    "StickBreakingReparam",
    "nuts_with_gibbs",
    "observe_mixture",
    "random_measure",
]
