"""Every lane's clusters in one array [entries, slots, lanes], for the collapsed sampler.

One array needs one gather or scatter where a pytree needs one for each leaf, and each is a
kernel to compile and to launch.
"""

import itertools
import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbnp.families.base import Clusters


class Layout:
    """Where each leaf lies among the entries. `template` is one cluster in each lane."""

    def __init__(self, template: Clusters) -> None:
        leaves, self._structure = jax.tree.flatten(template)
        self._shapes = [leaf.shape[:-1] for leaf in leaves]
        self._starts = list(itertools.accumulate(map(math.prod, self._shapes), initial=0))

    def pack(self, clusters: Clusters) -> Array:
        pairs = zip(jax.tree.leaves(clusters), self._shapes, strict=True)
        parts = [leaf.reshape(-1, *leaf.shape[len(shape) :]) for leaf, shape in pairs]
        batch = jnp.broadcast_shapes(*(part.shape[1:] for part in parts))
        return jnp.concatenate([jnp.broadcast_to(part, (len(part), *batch)) for part in parts])

    def unpack(self, packed: Array, first: Array | int = 0, count: int | None = None) -> Clusters:
        """From [entries, lanes], or from `count` slots of [entries, slots, lanes]."""
        batch = packed.shape[1:] if count is None else (count, packed.shape[-1])
        corner = (jnp.int32(first), jnp.int32(0))[-len(batch) :]
        leaves = [
            # A slice for each leaf: slicing one dynamic slice again stops XLA from vectorising.
            lax.dynamic_slice(
                packed,
                (jnp.int32(start), *corner),
                (math.prod(shape), *batch),
                allow_negative_indices=False,
            ).reshape(shape + batch)
            for start, shape in zip(self._starts, self._shapes, strict=False)
        ]
        return jax.tree.unflatten(self._structure, leaves)


def _cells(packed: Array, slots: Array, lanes: Array) -> Array:
    # With any indexing but flat, XLA moves the lane axis of the result to the front.
    num_entries, num_slots, num_lanes = packed.shape
    starts = jnp.expand_dims(jnp.arange(num_entries) * num_slots, range(1, 1 + slots.ndim))
    return jnp.where(slots < 0, -1, (starts + slots) * num_lanes + lanes)


def take(packed: Array, slots: Array, lanes: Array) -> Array:
    """[entries, ...] from the given slot of each given lane; anything for a negative slot."""
    return (
        packed.ravel()
        .at[_cells(packed, slots, lanes)]
        .get(mode="clip", wrap_negative_indices=False)
    )


def put(packed: Array, slots: Array, lanes: Array, values: Array) -> Array:
    """The reverse of `take`. Nothing is stored for a negative slot."""
    cells = packed.ravel().at[_cells(packed, slots, lanes)]
    return cells.set(values, mode="drop", wrap_negative_indices=False).reshape(packed.shape)
