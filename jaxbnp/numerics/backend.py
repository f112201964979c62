"""Where kernels must allow for the device that they are compiled for."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def unfused(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` with its arguments and results in memory, fused with nothing around it.

    On a CPU, JAX 0.10 ignores `optimization_barrier` when it fuses. It then repeats cheap
    arithmetic in every consumer, or vectorises nothing. It cannot fuse across a branch.
    """
    if not on_cpu():
        return function(*arguments)
    shapes = jax.eval_shape(function, *arguments)
    return lax.cond(
        lax.optimization_barrier(True),
        function,
        lambda *_: jax.tree.map(jnp.zeros_like, shapes),
        *arguments,
    )


def in_float64(function: Callable[..., Any]) -> Callable[..., Any]:
    """Trace `function` with float64 on and its float arguments widened, whatever JAX is set to."""

    def widen(leaf: Any) -> Any:
        is_float = jnp.issubdtype(jnp.result_type(leaf), jnp.floating)
        return jnp.asarray(leaf, jnp.float64) if is_float else leaf

    def widened(*arguments: Any) -> Any:
        with jax.enable_x64():
            return function(*jax.tree.map(widen, arguments))

    return widened
