"""Split-merge moves, several at once and parallel over rows.

If two anchor rows share a cluster a split is proposed, and otherwise a merge. A split deals the rows out to the two anchors in batches, each
batch at once and given the batches before it. The reverse of a merge is the chance that such
dealing gives back the present clusters. With batches of one row this is the sequentially allocated
sampler of Dahl; here they grow geometrically.

Each pair of anchors claims its clusters unless an earlier pair has. No outcome changes which rows a
pair claims, so the pairs are valid Metropolis-Hastings steps one after another, on the joint law of the
partition and all the anchors.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbnp.families.base import Clusters, ConjugateKernel
from jaxbnp.mixture import Mixture
from jaxbnp.numerics.backend import in_float64, unfused
from jaxbnp.numerics.random import fine_uniform, spread_indices
from jaxbnp.numerics.rows import PADDING, Members, Rows
from jaxbnp.numerics.special import quick_log1p
from jaxbnp.numerics.tiles import tile_length
from jaxbnp.parameters import as_count
from jaxbnp.samplers import slots
from jaxbnp.samplers.anchors import draw_anchors, is_by_cluster
from jaxbnp.samplers.moves import Moved, State, compact, require_conjugate
from jaxbnp.samplers.steps import Info, init, step_with

__all__ = ["Pass", "init", "step"]

# Slower growth deals from fresher clusters. On flow cytometry it gained no more than it cost.
_GROWTH = 1.5


def _claim(anchors: Array, owners: Array, num_slots: int) -> tuple[Array, Array]:
    """Each slot's half, 2 pair + side or PADDING, and whether each pair has a claim."""
    slot = jnp.arange(num_slots)

    def claim(halves: Array, pair: tuple[Array, ...]) -> tuple[Array, Array]:
        index, (first, second), is_possible = pair
        is_named = (slot == first) | (slot == second)
        is_free = is_possible & ~(is_named & (halves != PADDING)).any()
        return jnp.where(is_free & is_named, 2 * index + (slot != first), halves), is_free

    is_possible = (anchors[0] != anchors[1]) & (owners != PADDING).all(0)
    pairs = jnp.arange(len(is_possible), dtype=jnp.int32), owners.T, is_possible
    return lax.scan(claim, jnp.full(num_slots, PADDING, jnp.int32), pairs)


def _deal_tile(
    model: Mixture, clusters: Clusters, x: Array, halves: Array, words: Array, is_split: Array
) -> tuple[Array, Array]:
    """The rows' halves, drawn where their pair splits, and the probability of each."""
    both = (halves & ~1) + jnp.arange(2, dtype=jnp.int32)[:, None]
    layout = slots.Layout(clusters)
    options = layout.unpack(unfused(slots.take, layout.pack(clusters)[..., None], both, 0))
    log_densities = model.family.log_predictive(options, x.T[:, None])
    weights = model.prior.occupied_weight(options.size)
    log_odds = log_densities[1] - log_densities[0] + jnp.log(weights[1] / weights[0])
    log_odds = jnp.where(jnp.isnan(log_odds), 0, log_odds)
    # A whole number of 2^-32, so that the chance in the acceptance ratio is the chance drawn.
    chance = unfused(lambda log_odds: jax.nn.sigmoid(-jnp.abs(log_odds)), log_odds)
    threshold = jnp.maximum(chance * 2.0**32, 1).astype(jnp.uint32)
    rare = jnp.where(log_odds < 0, both[1], both[0])
    is_rare = jnp.where(
        jnp.take(is_split, halves >> 1, mode="clip"), words < threshold, halves == rare
    )
    return jnp.where(is_rare, rare, rare ^ 1), jnp.where(is_rare, threshold, -threshold)


class _Dealing(NamedTuple):
    halves: Array  # [tiles, length]
    log_chance: Array  # [pairs], of the rows dealt so far
    # [halves], from the last two summaries: in the end, of the split and of the merged clusters.
    sizes: tuple[Array, Array]
    log_marginals: tuple[Array, Array]


def _batch_bounds(num_anchors: int, num_rows: int) -> np.ndarray:
    num_batches = max(math.ceil(math.log(num_rows / num_anchors, _GROWTH)), 1)
    return np.geomspace(num_anchors, num_rows, num_batches + 1).round().astype(np.int32)


def _deal(key: Array, model: Mixture, members: Members, is_split: Array, count: int) -> _Dealing:
    """Deal the first `count` rows of `members`, which begin with the anchors.

    The terms of an acceptance ratio grow with the rows and their difference does not, so they are
    float64. Each row's own odds are not.
    """
    num_halves, length = members.num_slots, members.labels.shape[1]
    words = jax.random.bits(members.tiles.own_key(key), members.labels.shape, jnp.uint32)
    # Two empty batches follow, to summarize the halves and then their unions.
    bounds = jnp.asarray(np.pad(_batch_bounds(num_halves, count), (0, 2), "edge"))
    half, dtype = jnp.arange(num_halves, dtype=jnp.int32), members.tiles.values.dtype

    @in_float64
    def summarize(family: ConjugateKernel, *arguments: Array) -> tuple[Any, ...]:
        halves, count, slot_of_label = arguments
        seen = members.replace(labels=halves, count=count, slot_of_label=slot_of_label)
        clusters = family.summarize(seen)
        return clusters, family.log_marginal(clusters)

    @in_float64
    def add_chances(log_chance: Array, pairs: Array, chances: Array) -> Array:
        logs = unfused(quick_log1p, chances * 2.0**-32 - 1)
        return log_chance + jax.ops.segment_sum(logs, pairs, len(is_split))

    def deal_batch(batch: Array, dealing: _Dealing) -> _Dealing:
        first, stop = bounds[batch], bounds[batch + 1]
        unions = jnp.where(batch == len(bounds) - 2, half & ~1, half)
        precise, log_marginal = summarize(model.family, dealing.halves, first, unions)
        clusters = jax.tree.map(lambda leaf: leaf.astype(dtype), precise)

        def deal_tile(tile: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            halves, log_chance = carry
            old, positions = halves[tile], tile * length + jnp.arange(length)
            is_due = (positions >= first) & (positions < stop) & (old != PADDING)
            x = members.tiles.values[tile]
            new, chances = _deal_tile(model, clusters, x, old, words[tile], is_split)
            log_chance = add_chances(log_chance, jnp.where(is_due, old >> 1, PADDING), chances)
            return halves.at[tile].set(jnp.where(is_due, new, old)), log_chance

        last = jnp.where(first < stop, -(-stop // length), 0)
        halves, log_chance = lax.fori_loop(first // length, last, deal_tile, dealing[:2])
        return _Dealing(
            halves,
            log_chance,
            (dealing.sizes[1], clusters.size),
            (dealing.log_marginals[1], log_marginal),
        )

    log_chance, log_marginal = in_float64(
        lambda: (jnp.zeros(len(is_split)), jnp.zeros(num_halves))
    )()
    start = _Dealing(members.labels, log_chance, (jnp.zeros(num_halves),) * 2, (log_marginal,) * 2)
    end = lax.fori_loop(0, len(bounds) - 1, deal_batch, start)
    return end._replace(log_chance=members.tiles.total(end.log_chance))


def _log_split_ratios(
    model: Mixture, dealing: _Dealing, anchor_halves: Array, thrift: Any
) -> Array:
    """Each split's acceptance ratio, but for the factors that depend on the number of clusters.

    `anchor_halves` hold the anchors that were drawn by cluster, which a split makes likelier.
    """
    num_anchors = (anchor_halves[:, None] == jnp.arange(len(dealing.sizes[0]))).sum(0)

    @in_float64
    def log_ratios(prior: Any, sizes: Any) -> Array:
        split, merged = (
            prior.log_cluster_weight(size) + log_marginal
            for size, log_marginal in zip(sizes, dealing.log_marginals, strict=True)
        )
        split += num_anchors * jnp.log(sizes[1][::2].repeat(2) / sizes[0])
        log_ratio = split[::2] + split[1::2] - merged[::2] - (1 - thrift) * dealing.log_chance
        return log_ratio.astype(dealing.sizes[0].dtype)

    return log_ratios(model.prior, dealing.sizes)


def _accept(
    key: Array, model: Mixture, num_clusters: Array, proposals: tuple[Array, Array, Array]
) -> tuple[Array, Array]:
    """Which proposals are accepted, and whether slots ran out. Each sees the count so far."""
    num_by_cluster = int(is_by_cluster(len(proposals[0])).sum())

    def accept(count: Any, proposal: Any) -> tuple[Array, tuple[Array, Array]]:
        has_claim, is_split, log_ratio, uniform = proposal
        sign = jnp.where(is_split, 1, -1).astype(jnp.int32)
        fewer = count - ~is_split
        log_ratio += jnp.log(model.prior.new_weight(fewer)) - num_by_cluster * jnp.log1p(1 / fewer)
        is_accepted = has_claim & (jnp.log(uniform) <= sign * log_ratio)
        overflows = is_accepted & is_split & (count >= model.max_clusters)
        is_accepted &= ~overflows
        return count + sign * is_accepted, (is_accepted, overflows)

    uniforms = fine_uniform(key, proposals[0].shape)
    is_accepted, overflows = lax.scan(accept, num_clusters, (*proposals, uniforms))[1]
    return is_accepted, overflows.any()


@dataclasses.dataclass(frozen=True)
class Pass:
    """The move: up to `num_pairs` splits and merges, for about the cost of five blocked sweeps.

    A `thrift` above 0 is not exact, and is for warm-up only. It discounts the chance of the deal,
    which counts a split's overlap against it and leaves distinct clusters alone. Exact moves are
    slow to mend a large cluster that is in three or more pieces: no two of them make one component.
    """

    num_pairs: int

    def __call__(
        self,
        key: Array,
        labels: Array,
        clusters: Clusters,
        model: Mixture,
        rows: Rows,
        thrift: Any = 0,
    ) -> Moved:
        require_conjugate(model, "split-merge")
        anchor_key, order_key, deal_key, accept_key = jax.random.split(key, 4)
        num_slots, num_rows, num_halves = model.max_clusters, len(labels), 2 * self.num_pairs
        sizes = rows.total(jax.ops.segment_sum(jnp.ones_like(labels), labels, num_slots))
        anchors = draw_anchors(anchor_key, model.family, rows, labels, sizes, self.num_pairs)
        owners = rows.take(labels, anchors)
        half_of_slot, has_claim = _claim(anchors, owners, num_slots)
        is_split = owners[0] == owners[1]

        # Anchor k starts half k. It comes first, and is left out of its usual place.
        own_anchors = jnp.where(has_claim, rows.locate(anchors), num_rows).T.ravel()
        order = jnp.append(own_anchors, spread_indices(rows.own_key(order_key), num_rows, num_rows))
        halves = jnp.where(labels == PADDING, PADDING, half_of_slot[labels])
        halves = halves.at[own_anchors].set(PADDING, mode="drop")[order[num_halves:]]
        anchor_halves = jnp.where(own_anchors < num_rows, jnp.arange(num_halves), PADDING)
        halves = jnp.append(anchor_halves.astype(jnp.int32), halves)
        ordered = rows.replace(values=jnp.take(rows.values, order, 0, mode="clip"))
        members = ordered.members(halves, num_halves, tile_length(len(order), min_count=32))
        dealing = _deal(deal_key, model, members, is_split, len(order))
        dealt = dealing.halves.ravel()[: len(order)]
        places = jnp.where(dealt == PADDING, num_rows, order)
        halves = jnp.full_like(labels, PADDING).at[places].set(dealt, mode="drop")

        by_cluster = rows.take(halves, anchors[0, is_by_cluster(self.num_pairs)])
        proposals = has_claim, is_split, _log_split_ratios(model, dealing, by_cluster, thrift)
        num_clusters = (sizes > 0).sum(dtype=jnp.int32)
        is_accepted, overflowed = _accept(accept_key, model, num_clusters, proposals)
        targets = jnp.where(is_split, num_slots + jnp.arange(self.num_pairs), owners[0])
        moves = (halves != PADDING) & (halves & 1 == 1) & is_accepted[halves >> 1]
        labels = jnp.where(moves, targets.astype(jnp.int32)[halves >> 1], labels)
        return Moved(compact(labels, num_slots + self.num_pairs, rows)[0], None, overflowed)


def step(
    key: Array, state: State, model: Mixture, data: Any, *, num_pairs: int = 4
) -> tuple[State, Info]:
    """Up to `num_pairs` splits and merges of one chain over `data` [n, d].

    A split that needs a slot when none is free is rejected, and sets `overflowed` for good.
    """
    return step_with(Pass(as_count("num_pairs", num_pairs)), key, state, model, data)
