"""Special functions in forms that do not cancel."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln
from jax.typing import ArrayLike

# From here up, the six terms of Stirling's series below reach float64 precision.
_STIRLING_START = 10.0
_STIRLING_TERMS = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)


def _stirling_remainder(x: Array) -> Array:
    inverse = 1 / x
    total = jnp.zeros_like(x)
    for term in reversed(_STIRLING_TERMS):
        total = total * inverse * inverse + term
    return total * inverse


def log_rising(x: ArrayLike, steps: ArrayLike) -> Array:
    """log (x)_steps = log Gamma(x + steps) - log Gamma(x), for x > 0 and real steps >= 0.

    The plain difference loses every digit in float32 by x = 1e6.
    """
    x, steps = jnp.asarray(x, float), jnp.asarray(steps, float)
    is_large = x >= _STIRLING_START
    # Each branch sees only arguments that it can take, so that gradients stay finite.
    small, large = jnp.where(is_large, 1, x), jnp.where(is_large, x, _STIRLING_START)
    stirling = (
        (large - 0.5) * jnp.log1p(steps / large)
        + steps * (jnp.log(large + steps) - 1)
        + (_stirling_remainder(large + steps) - _stirling_remainder(large))
    )
    return jnp.where(is_large, stirling, gammaln(small + steps) - gammaln(small))
