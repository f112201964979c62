"""The exact law of K, the number of clusters among n rows of a Pitman-Yor process.

Known parameters are handled in NumPy float64. The moments also take traced ones.
"""

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxbnp.parameters import is_traced

_NUM_EXACT_TERMS = 16384
_NEGLIGIBLE = 1e-300
_MAX_PMF_ROWS = 10**6
_MAX_PMF_CELLS = 2 * 10**10
_gauss_legendre = functools.cache(np.polynomial.legendre.leggauss)


def summation_rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights with sum_{i=1..count} f(i) = weights @ f(nodes), for a slowly varying f.

    The first terms are exact. Quadrature in log i takes the rest, to about ten digits.
    """
    nodes = np.arange(1.0, min(count, _NUM_EXACT_TERMS) + 1)
    if count <= _NUM_EXACT_TERMS:
        return nodes, np.ones_like(nodes)
    low, high = math.log(_NUM_EXACT_TERMS + 0.5), math.log(count + 0.5)
    points, weights = _gauss_legendre(128)
    far = np.exp(low + (high - low) * (points + 1) / 2)
    return np.append(nodes, far), np.append(np.ones_like(nodes), far * weights * (high - low) / 2)


def moments(concentration: Any, discount: Any, num_rows: int) -> tuple[Any, Any]:
    """The mean and variance of K, in forms that stay accurate as the discount goes to 0.

    Row i + 1 multiplies E[y] by 1 + d / (a + i) and E[y (y + d)] by 1 + 2 d / (a + i), where
    y = a + K d.
    """
    xp: Any = jnp if is_traced(concentration, discount) else np

    def over_argument(function: Any, x: Any, slope: float, curve: float) -> Any:
        is_small = xp.abs(x) < xp.finfo(x.dtype).eps ** (1 / 3)
        return xp.where(
            is_small, 1 + x * (slope + curve * x), function(x) / xp.where(is_small, 1, x)
        )

    log1p_ratio = functools.partial(over_argument, xp.log1p, slope=-1 / 2, curve=1 / 3)
    expm1_ratio = functools.partial(over_argument, xp.expm1, slope=1 / 2, curve=1 / 6)
    a, d = xp.asarray(concentration)[..., None], xp.asarray(discount)[..., None]
    nodes, weights = summation_rule(num_rows - 1)
    rates, squares = 1 / (a + nodes), (1 / (a + d + nodes)) ** 2
    # The logs of the two products, over d and over d^2.
    first = (weights * rates * log1p_ratio(d * rates)).sum(-1)
    second = (weights * squares * log1p_ratio(-d * d * squares)).sum(-1)
    a, d = a[..., 0], d[..., 0]
    growth = xp.exp(d * first)
    later_clusters = (a + d) * first * expm1_ratio(d * first)
    damping = (a + d) * (a + 2 * d) * second * expm1_ratio(-d * d * second)
    return 1 + later_clusters, growth * (later_clusters - growth * damping)


def pmf(concentration: float, discount: float, num_rows: int) -> np.ndarray:
    """P(K = k) at index k <= n, by seating one row at a time. Values under 1e-300 may be 0."""
    mean, variance = moments(concentration, discount, num_rows)
    num_cells = num_rows * min(num_rows, 80 * math.sqrt(max(variance, 0)))
    if num_rows > _MAX_PMF_ROWS or num_cells > _MAX_PMF_CELLS:
        raise ValueError(
            f"n={num_rows:,} is too large for the pmf under this prior (about {mean:,.0f} "
            "clusters). expected_clusters and num_clusters_variance take any n."
        )
    result = np.zeros(num_rows + 1)
    result[1] = 1
    taken = discount * np.arange(num_rows + 1)
    opening = concentration + taken
    # Only the counts from `low` up to `high` have a probability that float64 can hold.
    low, high = 1, 2
    for seated in range(1, num_rows):
        live = result[low:high]
        live /= concentration + seated
        opened = live * opening[low:high]
        live *= seated - taken[low:high]
        result[low + 1 : high + 1] += opened
        high += 1
        while result[low] < _NEGLIGIBLE:
            result[low], low = 0, low + 1
        while result[high - 1] < _NEGLIGIBLE:
            result[high - 1], high = 0, high - 1
    return result
