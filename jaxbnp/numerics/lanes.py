"""Control over how `vmap` maps a kernel. A lane is one of the mapped copies, usually a chain."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap


@custom_vmap
def in_any_lane(flag: Array) -> Array:
    """`flag`, or under `vmap` whether it is set in any lane.

    A loop on it keeps an unmapped counter, so conditions on the counter stay real branches.
    """
    return flag


@in_any_lane.def_vmap
def _reduce_lanes(size: int, is_mapped: Any, flags: Array) -> tuple[Array, bool]:
    return in_any_lane(flags.any()), False


def lanes_last(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function for one lane out of `kernel`, which takes all lanes at once.

    Every array that `kernel` takes and returns ends in a lane axis, of length 1 where the lanes
    share it. `vmap` alone would put that axis first inside loops, where a CPU cannot vectorise
    across it. Nested maps merge into the one axis.
    """
    mapped = custom_vmap(kernel)

    @mapped.def_vmap
    def merge_lanes(size: int, is_mapped: list[Any], *arguments: Any) -> tuple[Any, Any]:
        num_inner = max(leaf.shape[-1] for leaf in jax.tree.leaves(arguments))

        def merge(leaf: Array, has_axis: bool) -> Array:
            if not has_axis and leaf.shape[-1] == 1:
                return leaf
            leaf = jnp.moveaxis(leaf, 0, -2) if has_axis else leaf[..., None, :]
            leaf = jnp.broadcast_to(leaf, (*leaf.shape[:-2], size, num_inner))
            return lax.collapse(leaf, leaf.ndim - 2)

        def split(leaf: Array) -> Array:
            return jnp.moveaxis(leaf.reshape(*leaf.shape[:-1], size, num_inner), -2, 0)

        results = jax.tree.map(split, mapped(*jax.tree.map(merge, list(arguments), is_mapped)))
        return results, jax.tree.map(lambda _: True, results)

    @functools.wraps(kernel)
    def one_lane(*arguments: Any) -> Any:
        results = mapped(*jax.tree.map(lambda leaf: jnp.asarray(leaf)[..., None], arguments))
        return jax.tree.map(lambda leaf: leaf[..., 0], results)

    return one_lane


def take_lanes(tree: Any, lanes: Array) -> Any:
    """Some lanes of each array; an array that the lanes share stays as it is."""
    return jax.tree.map(
        lambda leaf: leaf if leaf.shape[-1] == 1 else jnp.take(leaf, lanes, axis=-1, mode="clip"),
        tree,
    )
