"""The Chinese restaurant process as a distribution over labels."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import constraints

from jaxbnp import processes
from jaxbnp.distributions.process import ProcessDistribution
from jaxbnp.parameters import as_count, is_traced
from jaxbnp.priors import PitmanYor


def _is_in_order(labels: Array) -> Array:
    """For each label, whether it is one seen before or the next new one."""
    highest = jax.lax.cummax(labels.astype(int), labels.ndim - 1)
    next_new = jnp.append(jnp.zeros_like(highest[..., :1]), highest[..., :-1] + 1, -1)
    return (labels >= 0) & (labels % 1 == 0) & (labels <= next_new)


class _FirstAppearanceOrder(constraints.ParameterFreeConstraint):
    is_discrete = True
    event_dim = 1

    def __call__(self, value: ArrayLike) -> Array:
        return _is_in_order(jnp.asarray(value)).all(-1)

    def feasible_like(self, prototype: ArrayLike) -> Array:
        return jnp.zeros_like(prototype)


class ChineseRestaurantProcess(ProcessDistribution):
    """Partitions of `num_customers`, as labels numbered from 0 by first appearance."""

    support = _FirstAppearanceOrder()

    def __init__(
        self,
        concentration: ArrayLike,
        discount: ArrayLike = 0.0,
        *,
        num_customers: int,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            concentration, discount, as_count("num_customers", num_customers), validate_args
        )

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return processes.chinese_restaurant(
            key,
            self.concentration,
            self.discount,
            num_customers=self.event_shape[0],
            sample_shape=sample_shape,
        )

    def log_prob(self, value: ArrayLike) -> Array:
        """Labels out of order raise ValueError, or give -inf when traced."""
        labels = self._as_event(value)
        is_in_order = _is_in_order(labels)
        if not is_traced(is_in_order) and not is_in_order.all():
            place = jnp.argwhere(~is_in_order)[0].tolist()
            raise ValueError(
                f"labels must be numbered from 0 by first appearance, but the one at {place} is "
                f"{labels[*place]}. jaxbnp.processes.canonical_labels renumbers them."
            )
        count = jnp.vectorize(lambda row: jnp.bincount(row, length=len(row)), signature="(n)->(n)")
        log_prob = PitmanYor.fixed(self.concentration, self.discount).log_eppf(
            count(labels.astype(int))
        )
        return jnp.where(is_in_order.all(-1), log_prob, -jnp.inf)
