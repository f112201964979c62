"""What the distributions with a concentration and a discount share."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints

from jaxbnp.priors import PitmanYor


class ProcessDistribution(Distribution):
    """A distribution over vectors of a fixed length, whose parameters broadcast to its batch."""

    # The concentration must exceed -discount, which `PitmanYor` checks.
    arg_constraints: dict[str, Any] = {  # noqa: RUF012
        "concentration": constraints.greater_than(-1.0),
        "discount": constraints.unit_interval,
    }

    def __init__(
        self, concentration: ArrayLike, discount: ArrayLike, length: int, validate_args: bool | None
    ) -> None:
        prior = PitmanYor.fixed(concentration, discount)
        self.concentration, self.discount = jnp.broadcast_arrays(
            prior.concentration, prior.discount
        )
        super().__init__(self.concentration.shape, (length,), validate_args=validate_args)

    def _as_event(self, value: ArrayLike) -> Array:
        value = jnp.asarray(value)
        if value.shape[-1:] != self.event_shape:
            raise ValueError(
                f"{type(self).__name__} is over vectors of length {self.event_shape[0]}, "
                f"got a value of shape {value.shape}"
            )
        return value
