"""Each cluster's mean and scatter, accurate however narrow the cluster is in some direction."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxbnp.numerics import linalg
from jaxbnp.numerics.lanes import in_any_lane
from jaxbnp.numerics.rows import Members

# A pivot this many times smaller than the sums that it came from has lost too many bits.
_MAX_CANCELLATION = 2.0**8
# Each further pass gains half the digits, so these cover any spread that the type can hold.
_MAX_PASSES = 8


class _Estimate(NamedTuple):
    num_passes: Array
    sizes: Array  # [slots]
    means: Array  # [d, slots]
    frame: Array  # [d, d, slots], the coordinates that the fields below are in
    scatter: Array  # [d, d, slots], base + S
    magnitudes: Array  # [d, slots], the diagonal of the sums that `scatter` was cancelled from
    whitener: Array  # [d, d, slots], of `scatter`

    def needs_pass(self) -> Array:
        cancellation = jnp.square(linalg.diagonal(self.whitener)) * self.magnitudes
        is_inaccurate = in_any_lane(~(cancellation < _MAX_CANCELLATION).all())
        return (self.num_passes == 0) | (is_inaccurate & (self.num_passes < _MAX_PASSES))

    def next_frame(self) -> Array:
        """Coordinates that nearly whiten, even where rounding has left `scatter` indefinite."""
        margins = jnp.finfo(self.scatter.dtype).eps ** 0.5 * self.magnitudes
        definite = self.scatter + margins * linalg.identity_like(self.scatter)
        return linalg.multiply(linalg.inverse_cholesky(definite), self.frame)

    def result(self) -> tuple[Array, Array, Array]:
        # A cluster can start out with a row too far off for the type to place. The frame
        # describes it as well as can be done, and the row then leaves it.
        exists = jnp.isfinite(linalg.diagonal(self.whitener)).all(0)
        whitener = jnp.where(exists, self.whitener, linalg.identity_like(self.frame))
        return self.sizes, self.means, linalg.multiply(whitener, self.frame)


def _take_pass(last: _Estimate, members: Members, base: Array) -> _Estimate:
    """Sum over the rows, measuring each from its cluster's last mean and in its next frame."""
    is_first = last.num_passes == 0
    frame = lax.cond(is_first, lambda: last.frame, last.next_frame)

    def terms(rows: Array, slots: Array) -> tuple[Array, Array, Array]:
        offsets = rows - jnp.take(last.means.T, slots, axis=0, mode="clip")

        def to_frame() -> Array:
            frames = jnp.take(jnp.moveaxis(frame, -1, 0), slots, axis=0, mode="clip")
            return (frames * offsets[:, None]).sum(-1)

        framed = lax.cond(is_first, lambda: offsets, to_frame)
        return jnp.ones(len(rows)), offsets, framed[:, :, None] * framed[:, None]

    sizes, sums, products = members.sum(terms)
    divisors = jnp.maximum(sizes, 1)
    raw = (
        linalg.multiply(
            linalg.multiply(frame, jnp.broadcast_to(base, frame.shape)), frame.swapaxes(0, 1)
        )
        + products
    )
    framed_sums = linalg.apply(frame, sums)
    scatter = raw - framed_sums[:, None] * (framed_sums / divisors)
    means, whitener = last.means + sums / divisors, linalg.inverse_cholesky(scatter)
    return _Estimate(
        last.num_passes + 1, sizes, means, frame, scatter, linalg.diagonal(raw), whitener
    )


def _converge(members: Members, base: Array) -> _Estimate:
    anchors = members.examples()
    ones = jnp.ones_like(anchors)
    identity = ones * linalg.with_batch_axes(jnp.eye(len(anchors)), 1)
    start = _Estimate(jnp.zeros((), int), ones[0], anchors, identity, identity, ones, identity)
    return lax.while_loop(_Estimate.needs_pass, lambda last: _take_pass(last, members, base), start)


@jax.custom_jvp
def cluster_scatter(members: Members, base: Array) -> tuple[Array, Array, Array]:
    """Sizes, means [d, slots] and the inverse Cholesky factors [d, d, slots] of base + S.

    S is a cluster's sum of squares about its mean. The sums are taken about one of the cluster's
    own rows. Where they cancel even so, as for collinear columns, they are taken again in
    coordinates that the last result whitens.
    """
    return _converge(members, base).result()


@cluster_scatter.defjvp
def _cluster_scatter_jvp(primals: tuple[Members, Array], tangents: Any) -> Any:
    # A loop of unknown length has no reverse derivative. The result does not depend on where a
    # pass starts from, so one more pass from a fixed start has the whole derivative.
    best = _converge(*lax.stop_gradient(primals))
    return jax.jvp(lambda *inputs: _take_pass(best, *inputs).result(), primals, tangents)
