"""The samplers that a JAX user would write from a textbook: truncated, at concentration 1."""

import functools

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import entr, logsumexp

import jaxbnp as bnp


def _log_weights(sticks: Array) -> Array:
    left = jnp.cumulative_sum(jnp.log1p(-sticks), include_initial=True)
    return jnp.append(jnp.log(sticks), 0) + left


def _log_densities(data: Array, means: Array, roots: Array) -> Array:
    """[n, components], up to a constant, given the covariances' Cholesky factors."""

    def of_component(mean: Array, root: Array) -> Array:
        whitened = solve_triangular(root, (data - mean).T, lower=True)
        return -jnp.square(whitened).sum(0) / 2 - jnp.log(jnp.diagonal(root)).sum()

    return jax.vmap(of_component, out_axes=1)(means, roots)


def _covariance_roots(scale_roots: Array, chi_squares: Array, normals: Array) -> Array:
    """Inverse-Wishart factors from Bartlett's variables."""
    bartlett = jnp.tril(normals, -1) + jnp.eye(normals.shape[-1]) * jnp.sqrt(chi_squares)[..., None]
    return solve_triangular(bartlett.mT, scale_roots.mT, lower=False).mT


def describe(labels: Array, truncation: int) -> tuple[Array, Array]:
    sizes = jnp.bincount(labels, length=truncation)
    return (sizes > 0).sum(), entr(sizes / len(labels)).sum()


def _textbook_sweep(
    key: Array, labels: Array, data: Array, family: bnp.Gaussian, truncation: int
) -> Array:
    keys, dimension = jax.random.split(key, 5), data.shape[1]
    members, offsets = jax.nn.one_hot(labels, truncation), data - family.mean
    sizes, sums = members.sum(0), members.T @ offsets
    kappa = (family.kappa + sizes)[:, None]
    scale = family.scale * jnp.eye(dimension) + jnp.einsum(
        "nk,ni,nj->kij", members, offsets, offsets
    )
    scale -= sums[:, None] * (sums / kappa)[..., None]
    degrees = family.df + sizes[:, None] - jnp.arange(dimension)[::-1]
    chi_squares, normals = (
        jax.random.chisquare(keys[0], degrees),
        jax.random.normal(keys[1], scale.shape),
    )
    roots = _covariance_roots(jnp.linalg.cholesky(scale), chi_squares, normals)
    noise = jnp.einsum("kij,kj->ki", roots, jax.random.normal(keys[2], sums.shape))
    means = sums / kappa + noise / jnp.sqrt(kappa)
    sticks = jax.random.beta(keys[3], 1 + sizes[:-1], 1 + len(data) - jnp.cumsum(sizes)[:-1])
    return jax.random.categorical(
        keys[4], _log_weights(sticks) + _log_densities(offsets, means, roots)
    )


@functools.partial(jax.jit, static_argnames=("truncation", "num_sweeps"))
def textbook(
    key: Array, labels: Array, data: Array, family: bnp.Gaussian, truncation: int, num_sweeps: int
) -> tuple[Array, tuple[Array, Array]]:
    """Blocked Gibbs under `vmap`, from labels [chains, n]: the last labels and two traces."""

    def run_chain(keys: Array, labels: Array) -> tuple[Array, tuple[Array, Array]]:
        def sweep(labels: Array, key: Array) -> tuple[Array, tuple[Array, Array]]:
            labels = _textbook_sweep(key, labels, data, family, truncation)
            return labels, describe(labels, truncation)

        return jax.lax.scan(sweep, labels, keys)

    return jax.vmap(run_chain)(jax.random.split(key, (len(labels), num_sweeps)), labels)


def numpyro_model(data: Array, family: bnp.Gaussian, truncation: int) -> None:
    """The same mixture for NUTS, with the labels summed out."""
    dimension = data.shape[1]
    sticks = numpyro.sample("sticks", dist.Beta(1, 1).expand([truncation - 1]))
    with numpyro.plate("components", truncation):
        degrees = family.df - jnp.arange(dimension)[::-1]
        chi_squares = numpyro.sample("chi_squares", dist.Chi2(degrees).to_event(1))
        normals = numpyro.sample("normals", dist.Normal().expand([dimension] * 2).to_event(2))
        scale_roots = jnp.broadcast_to(jnp.sqrt(family.scale) * jnp.eye(dimension), normals.shape)
        roots = _covariance_roots(scale_roots, chi_squares, normals)
        base = dist.MultivariateNormal(family.mean, scale_tril=roots / jnp.sqrt(family.kappa))
        means = numpyro.sample("means", base)
    logits = numpyro.deterministic(
        "logits", _log_weights(sticks) + _log_densities(data, means, roots)
    )
    numpyro.factor("data", logsumexp(logits, axis=1).sum())
