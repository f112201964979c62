"""The Pitman-Yor process, and the Dirichlet process as its case with no discount."""

from typing import Any

from jaxbnp.hyperpriors import Hyperprior, as_parameter, support_bounds
from jaxbnp.parameters import as_real, is_distribution, require
from jaxbnp.priors.base import SeatingRule
from jaxbnp.priors.two_parameter import TwoParameterPrior


def as_concentration(value: Any) -> Any:
    """A positive number, or a distribution on positive numbers."""
    concentration = as_parameter("concentration", value)
    if is_distribution(concentration):
        lower, _ = support_bounds("concentration", concentration)
        require("the concentration's lower bound", lower, lambda a: a >= 0, "at least 0")
    else:
        require("concentration", concentration, lambda a: a > 0, "positive")
    return concentration


class PitmanYor(TwoParameterPrior):
    """Pitman-Yor process: sticks v_j ~ Beta(1 - discount, concentration + j discount).

    Needs 0 <= discount < 1 and concentration > -discount. Either may be a NumPyro distribution
    within that range, and is then learned.
    """

    discount: Any = 0.0  # type: ignore[misc]

    def __post_init__(self) -> None:
        concentration = as_parameter("concentration", self.concentration)
        least = discount = as_parameter("discount", self.discount)
        if is_distribution(discount):
            least, most = support_bounds("discount", discount)
            require("the discount's lower bound", least, lambda d: d >= 0, "at least 0")
            most = float("inf") if most is None else most
            require("the discount's upper bound", most, lambda d: d <= 1, "at most 1")
        else:
            require("discount", discount, lambda d: (d >= 0) & (d < 1), "at least 0 and below 1")
        if is_distribution(concentration):
            lower, _ = support_bounds("concentration", concentration)
            name, wanted = "the concentration's lower bound", "at least -discount"
            require(name, lower, lambda a, d: a >= -d, wanted, least)
        elif is_distribution(discount):
            wanted = "at least minus the discount's lower bound"
            require("concentration", concentration, lambda a, d: a >= -d, wanted, least)
        else:
            require("concentration", concentration, lambda a, d: a > -d, "above -discount", least)
        vars(self).update(concentration=concentration, discount=discount)

    @classmethod
    def fixed(cls, concentration: Any, discount: Any) -> "PitmanYor":
        """For where parameters cannot be learned."""
        return cls(as_real("concentration", concentration), as_real("discount", discount))

    def is_valid(self) -> Any:
        return (self.unoccupied_mass(1) > 0) & (self.discount >= 0) & (self.discount < 1)

    def needs_float64(self) -> bool:
        if isinstance(self.concentration, Hyperprior) or isinstance(self.discount, Hyperprior):
            return False
        # The weights of a second cluster and of a lone row are differences, and must keep digits.
        discount, second_weight = float(self.discount), float(self.unoccupied_mass(1))
        return discount > 1 - 1e-4 or not max(1e-4 * discount, 1e-20) < second_weight < 1e20


class DirichletProcess(TwoParameterPrior):
    """Dirichlet process: sticks v_j ~ Beta(1, concentration), with concentration > 0.

    The concentration may be a NumPyro distribution, and is then learned.
    """

    def __post_init__(self) -> None:
        vars(self).update(concentration=as_concentration(self.concentration))

    def is_valid(self) -> Any:
        return self.concentration > 0

    def standardize(self, num_rows: int, num_slots: int) -> SeatingRule:
        # As a Pitman-Yor process it shares that one's compiled programs.
        return PitmanYor(self.concentration, 0.0).standardize(num_rows, num_slots)
