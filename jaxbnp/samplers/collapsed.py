"""Collapsed Gibbs: one row at a time given all others, parallel over chains.

Weights and component parameters are integrated out. This is algorithm 3 of Neal (2000), Markov
chain sampling methods for Dirichlet process mixture models.
"""

import dataclasses
import math
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbnp.families.base import Clusters, ConjugateKernel
from jaxbnp.mixture import Mixture
from jaxbnp.numerics import categorical
from jaxbnp.numerics.backend import on_cpu
from jaxbnp.numerics.lanes import lanes_last, take_lanes
from jaxbnp.numerics.rows import Rows
from jaxbnp.samplers import slots
from jaxbnp.samplers.moves import Moved, State, require_conjugate
from jaxbnp.samplers.steps import Info, init, step_with

__all__ = ["Sweep", "init", "step"]

_NONE = -1


class _Seating(NamedTuple):
    """A sweep under way. Arrays end in the lane axis."""

    row: Array
    holder: Array  # the slot whose cluster counts this row, or _NONE once it has been taken out
    labels: Array  # new before this row, old after it
    packed: Array  # the clusters
    num_clusters: Array
    num_slots_used: Array  # a bound over all lanes
    overflowed: Array


def _group_size(num_slots: int) -> int:
    # A CPU stops after the last group of slots in use. A GPU pays a launch for each group.
    return 4 if on_cpu() else min(num_slots, 32)


def _draw_slot(
    seating: _Seating, model: Mixture, layout: slots.Layout, x: Array, words: Array, log_new: Array
) -> categorical.Draw:
    """Draw among a new cluster, which is _NONE, and the clusters without the row `x`."""
    group = _group_size(model.max_clusters)

    def join_weight(slot: Array) -> Array:
        size = layout.unpack(seating.packed, slot, 1).size[0]
        return model.prior.occupied_weight(size - (slot == seating.holder))

    def offer_group(index: Array, draw: categorical.Draw) -> categorical.Draw:
        first = (index * group).astype(jnp.int32)
        part = layout.unpack(seating.packed, first, group)
        is_holder = first + jnp.arange(group)[:, None] == seating.holder
        log_densities = model.family.log_predictive(part, x[:, None], is_holder & (part.size > 1))
        log_densities = jnp.where(part.size > is_holder, log_densities, -jnp.inf)
        return categorical.offer(
            words, draw, first, log_densities, [join_weight(first + i) for i in range(group)]
        )

    new = categorical.first_option(log_new, _NONE)
    return lax.fori_loop(0, -(-seating.num_slots_used // group), offer_group, new)


def _transfer(
    seating: _Seating,
    family: ConjugateKernel,
    empty: Clusters,
    data: Array,
    moves: Array,
    targets: Array,
    rebuilds: Array,
) -> Array:
    """The packed clusters once the row has gone from its holder to `targets`, where it `moves`.

    Most rows stay put, so the lanes that move are queued up and no other lane is touched.
    If `rebuilds` is set, their holders are added up anew from the other rows.
    """
    layout, num_lanes = slots.Layout(empty), len(moves)
    width = math.ceil(num_lanes / 4) if on_cpu() else num_lanes
    ranks = jnp.cumsum(moves, dtype=jnp.int32)
    queue = jnp.full(num_lanes + -num_lanes % width, num_lanes, jnp.int32)
    places = jnp.where(moves, ranks - 1, len(queue))
    queue = queue.at[places].set(jnp.arange(num_lanes, dtype=jnp.int32), mode="drop")

    def transfer_batch(index: Array, packed: Array) -> Array:
        lanes = lax.dynamic_slice_in_dim(queue, index * width, width)
        ends = jnp.stack(
            [end.at[lanes].get(mode="fill", fill_value=_NONE) for end in (seating.holder, targets)]
        )
        moving, nothing, x = take_lanes((family, layout.pack(empty), data[seating.row]), lanes)
        source, sink = map(layout.unpack, slots.take(packed, ends, lanes).swapaxes(0, 1))
        reduced = jnp.where(
            rebuilds | (source.size == 1), nothing, layout.pack(moving.remove(source, x))
        )

        def add_row(other: Array, both: Array) -> Array:
            label, y = take_lanes((seating.labels[other], data[other]), lanes)
            grown = layout.pack(moving.add(layout.unpack(both[:, 0]), y))
            return jnp.where((label == ends[0]) & (other != seating.row), grown[:, None], both)

        # Passing through the loop also keeps the arithmetic out of the scatter, where XLA would
        # not vectorise it. A rebuild has no targets, so it may overwrite both halves.
        both = jnp.stack([reduced, layout.pack(moving.add(sink, x))], axis=1)
        both = lax.fori_loop(0, jnp.where(rebuilds, len(data), 0), add_row, both)
        return slots.put(packed, ends, lanes, both)

    return lax.fori_loop(0, -(-ranks[-1] // width), transfer_batch, seating.packed)


@lanes_last
def _reseat_rows(
    words: Array, labels: Array, clusters: Clusters, model: Mixture, data: Array
) -> tuple[Array, Clusters, Array]:
    prior, family, num_slots = model.prior, model.family, model.max_clusters
    num_lanes = max(
        leaf.shape[-1] for leaf in jax.tree.leaves((words, labels, clusters, model, data))
    )

    def to_all_lanes(tree: Any) -> Any:
        return jax.tree.map(
            lambda leaf: jnp.broadcast_to(leaf, (*leaf.shape[:-1], num_lanes)), tree
        )

    words, labels, clusters = to_all_lanes((words, labels, clusters))
    empty = family.empty(data[0])
    layout = slots.Layout(empty)

    def reseat(seating: _Seating) -> _Seating:
        row, holder, sizes = seating.row, seating.holder, layout.unpack(seating.packed).size
        x, slot = data[row], jnp.arange(len(sizes), dtype=jnp.int32)[:, None]
        holder_size = slots.take(sizes[None], holder, jnp.arange(num_lanes))[0]
        is_alone = (holder_size == 1) & (holder != _NONE)
        num_others = seating.num_clusters - is_alone
        log_new = jnp.log(prior.new_weight(num_others)) + family.log_predictive(empty, x)
        draw = _draw_slot(seating, model, layout, x, words[row], log_new)

        is_new = draw.choice == _NONE
        overflows = is_new & (num_others == num_slots)
        free = jnp.where(sizes == 0, slot, num_slots).min(0)
        new = jnp.where(is_new, jnp.where(is_alone | overflows, labels[row], free), draw.choice)
        # If some lane could not leave the row out, this turn only rebuilds that lane's cluster,
        # and the next draws the row again from the same words.
        is_stale = jnp.isnan(draw.total) & (holder != _NONE)
        repeats = is_stale.any()
        moves, targets = jnp.where(repeats, is_stale, new != holder), jnp.where(repeats, _NONE, new)
        seating = seating._replace(
            labels=lax.dynamic_update_index_in_dim(seating.labels, new, row, 0)
        )
        return _Seating(
            row + ~repeats,
            jnp.where(repeats, jnp.where(is_stale, _NONE, holder), labels[row + 1]),
            seating.labels,
            _transfer(seating, family, empty, data, moves, targets, repeats),
            jnp.where(repeats, seating.num_clusters, num_others + (is_new & ~overflows)),
            jnp.maximum(seating.num_slots_used, new.max() + 1),
            seating.overflowed | (overflows & ~repeats),
        )

    spare = layout.pack(to_all_lanes(empty))[:, None].repeat(-num_slots % _group_size(num_slots), 1)
    start = _Seating(
        jnp.zeros((), jnp.int32),
        labels[0],
        labels,
        jnp.concatenate([layout.pack(clusters), spare], axis=1),
        (clusters.size > 0).sum(0, dtype=jnp.int32),
        labels.max() + 1,
        jnp.zeros(num_lanes, bool),
    )
    end = lax.while_loop(lambda seating: seating.row < len(data), reseat, start)
    return end.labels, layout.unpack(end.packed, 0, num_slots), end.overflowed


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The move. One random word decides each row, however many slots there are."""

    chain_axis: ClassVar[int] = -1
    # Rounding builds up only over rows that move, and the family refuses inaccurate removals.
    refresh_period: ClassVar[int] = 8

    def __call__(
        self, key: Array, labels: Array, clusters: Clusters, model: Mixture, rows: Rows
    ) -> Moved:
        require_conjugate(model, "the collapsed sampler")
        words = jax.random.bits(key, labels.shape, jnp.uint32)
        return Moved(*_reseat_rows(words, labels, clusters, model, rows.values))


def step(key: Array, state: State, model: Mixture, data: Any) -> tuple[State, Info]:
    """One sweep of one chain over `data` [n, d]. It is fast only under `vmap` over many chains.

    A row that needs a slot when none is free stays where it is, and sets `overflowed` for good.
    """
    return step_with(Sweep(), key, state, model, data)
