"""Truncated stick-breaking, as weights and as the logits that samplers need."""

from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpyro
from jax import Array
from jax.scipy.special import xlog1py, xlogy
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, biject_to, constraints
from numpyro.distributions.util import validate_sample
from numpyro.infer.reparam import Reparam

from jaxbnp.distributions.process import ProcessDistribution
from jaxbnp.numerics.special import log_beta
from jaxbnp.parameters import as_count, is_traced
from jaxbnp.priors.sticks import break_sticks, sample_logits, stick_shapes

_USE_REPARAM = (
    "Sample its logit sticks instead: numpyro.handlers.reparam(model, "
    "config={'<site>': jaxbnp.distributions.StickBreakingReparam()})."
)


class LogitSticks(ProcessDistribution):
    """logit(v_j) for the `truncation` - 1 sticks v_j ~ Beta(1 - d, a + j d) of `StickBreaking`."""

    support = constraints.real_vector
    reparametrized_params = ["concentration", "discount"]  # noqa: RUF012

    def __init__(
        self,
        concentration: ArrayLike,
        discount: ArrayLike = 0.0,
        *,
        truncation: int,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            concentration, discount, as_count("truncation", truncation) - 1, validate_args
        )

    @staticmethod
    def to_log_weights(logits: Array) -> Array:
        """Log weights [..., T] from logits [..., T - 1]. The last weight takes what is left."""
        log_weights, log_remainders = break_sticks(logits)
        return jnp.append(log_weights, log_remainders[..., -1:], -1)

    def _shapes(self) -> Array:
        shapes = stick_shapes(self.concentration, self.discount, self.event_shape[0])
        return jnp.where(shapes > 0, shapes, jnp.nan)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        shapes = self._shapes()
        return sample_logits(key, jnp.broadcast_to(shapes, (*sample_shape, *shapes.shape)))

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        logits, (taken, left) = self._as_event(value), jnp.unstack(self._shapes(), axis=-1)
        log_kernel = taken * jax.nn.log_sigmoid(logits) + left * jax.nn.log_sigmoid(-logits)
        return (log_kernel - log_beta(taken, left)).sum(-1)


class _StickSimplex(type(constraints.simplex)):  # type: ignore[misc]
    """A simplex of its own, so that no sampler reaches it through NumPyro's transform."""


@biject_to.register(_StickSimplex)
def _refuse_transform(constraint: _StickSimplex) -> NoReturn:
    raise ValueError(f"The weights of a latent StickBreaking site can underflow. {_USE_REPARAM}")


class StickBreaking(ProcessDistribution):
    """`truncation` weights that sum to 1: the first of a process, and what is left as the last.

    For NUTS or SVI, give a latent site a `StickBreakingReparam`.
    """

    support = _StickSimplex()
    reparametrized_params = ["concentration", "discount"]  # noqa: RUF012

    def __init__(
        self,
        concentration: ArrayLike,
        discount: ArrayLike = 0.0,
        *,
        truncation: int,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(concentration, discount, as_count("truncation", truncation), validate_args)

    @property
    def logit_sticks(self) -> LogitSticks:
        return LogitSticks(self.concentration, self.discount, truncation=self.event_shape[0])

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        return _to_weights(self.logit_sticks.sample(key, sample_shape))

    @validate_sample
    def log_prob(self, value: ArrayLike) -> Array:
        """The density of the first T - 1 weights.

        Where weights of 0 leave it infinite or undefined: ValueError, or NaN when traced.
        """
        weights = self._as_event(value)
        taken, left = jnp.unstack(self.logit_sticks._shapes(), axis=-1)
        # Summed from the small end, where 1 - cumsum would round to 0.
        remainders = jax.lax.cumsum(weights, weights.ndim - 1, reverse=True)
        before = remainders[..., :-1]
        sticks, rests = weights[..., :-1] / before, remainders[..., 1:] / before
        is_short = sticks < 0.5
        log_rests = jnp.where(
            is_short, xlog1py(left - 1, -jnp.where(is_short, sticks, 0)), xlogy(left - 1, rests)
        )
        terms = xlogy(taken - 1, sticks) + log_rests - log_beta(taken, left) - jnp.log(before)
        log_prob = terms.sum(-1)
        is_lost = (weights == 0).any(-1) & ~(log_prob < jnp.inf)
        if not is_traced(is_lost) and is_lost.any():
            raise ValueError(f"StickBreaking weights have underflowed to 0. {_USE_REPARAM}")
        return jnp.where(is_lost, jnp.nan, log_prob)

    @property
    def mean(self) -> Array:
        # The sticks are independent, so the mean weights are those of the mean sticks.
        shapes = self.logit_sticks._shapes()
        return _to_weights(jnp.log(shapes[..., 0] / shapes[..., 1]))


def _to_weights(logits: Array) -> Array:
    # Normalising again keeps rounding within NumPyro's tolerance for a simplex.
    weights = jax.nn.softmax(LogitSticks.to_log_weights(logits))
    # No value changes, but the NaN gradient of a later log(0) stops here.
    return jnp.where(weights == 0, 0, weights)


class StickBreakingReparam(Reparam):
    """Samples a `StickBreaking` site `name` as `LogitSticks` at the site `name_logits`."""

    def __call__(self, name: str, fn: Distribution, obs: Any) -> tuple[None, Array]:
        weights, batch_shape, event_dim = self._unwrap(fn)
        if not isinstance(weights, StickBreaking):
            raise TypeError(f"site {name!r} must be StickBreaking, got {type(weights).__name__}")
        if obs is not None:
            raise ValueError(f"site {name!r} is observed, and needs no StickBreakingReparam")
        logit_sticks = self._wrap(weights.logit_sticks, batch_shape, event_dim)
        return None, _to_weights(numpyro.sample(f"{name}_logits", logit_sticks))
