"""Checks of parameters. They run on the host, compile nothing, and pass over traced values."""

import numbers
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def is_distribution(value: Any) -> bool:
    # NumPyro is slow to import, and nothing is one of its distributions until it has been.
    module = sys.modules.get("numpyro.distributions")
    return module is not None and isinstance(value, module.Distribution)


def as_real(name: str, value: Any) -> Any:
    """Return a finite number as a float, and finite numbers as one array (one pytree leaf)."""
    if is_traced(value):
        return jnp.asarray(value, float)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a number or a rectangular array: {error}") from None
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a real number or an array of them, got {value!r}")
    array = array.astype(np.float64)
    require(name, array, np.isfinite, "finite")
    return array if array.ndim else float(array)


def require(name: str, value: Any, holds: Callable[..., Any], wanted: str, *others: Any) -> None:
    """Raise ValueError unless `holds(value, *others)` is true in every element."""
    if is_traced(value, others):
        return
    valid = np.asarray(holds(*(np.asarray(array) for array in (value, *others))))
    if not valid.all():
        culprit = np.broadcast_to(value, valid.shape)[~valid][0]
        raise ValueError(f"{name} must be {wanted}, got {culprit}")


def as_count(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {value}")
    return int(value)


def as_shape(name: str, value: Any) -> tuple[int, ...]:
    lengths = value if isinstance(value, tuple | list) else (value,)
    return tuple(as_count(name, length, minimum=0) for length in lengths)
