"""A mixture inside a NumPyro model: Gibbs sweeps update its partition, and NUTS all the rest."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from jax import Array, lax
from numpyro import handlers
from numpyro.infer import NUTS, HMCGibbs, init_to_sample
from numpyro.util import is_prng_key

from jaxbnp.distributions.restaurant import ChineseRestaurantProcess
from jaxbnp.families import Family
from jaxbnp.mixture import Mixture
from jaxbnp.numerics.rows import Rows
from jaxbnp.parameters import as_count
from jaxbnp.priors import DirichletProcess, PitmanYor
from jaxbnp.processes import canonical_labels
from jaxbnp.samplers import blocked, chain, collapsed, steps
from jaxbnp.samplers.moves import Move
from jaxbnp.tables import as_table

_MIXTURE = "jaxbnp_mixture"
_MOVES: dict[str, Move] = {
    "blocked": blocked.Sweep(window=32),
    "collapsed": collapsed.Sweep(),
}


def _unset_parameters(given: Family, resolved: Family) -> list[str]:
    known, wanted = (dict(jax.tree.leaves_with_path(each)) for each in (given, resolved))
    return [jax.tree_util.keystr(path[-1:], simple=True) for path in wanted if path not in known]


def observe_mixture(
    name: str, prior: DirichletProcess | PitmanYor, family: Family, data: Any
) -> None:
    """Inside a NumPyro model, state that the rows of `data` come from a process mixture.

    The parameters and the data may depend on other sites. Weights and component parameters are
    integrated out. The partition is the site `name_labels`, which `nuts_with_gibbs` updates; it is
    not returned because the update is exact only while nothing else depends on it.
    """
    table = as_table(data)
    num_rows = len(table.values)
    # With a slot for every row, no sweep can run out.
    model = Mixture(prior, family, max_clusters=num_rows)
    if not isinstance(prior, DirichletProcess | PitmanYor):
        raise TypeError(f"observe_mixture takes a DirichletProcess or a PitmanYor, got {prior!r}")
    # A default taken from data that NUTS moves would change the model along with it.
    if missing := _unset_parameters(family, family.resolve(table)):
        raise ValueError(
            f"in a NumPyro model the family needs all its parameters; set {', '.join(missing)}"
        )
    model, rows, log_jacobian = steps.standardize(model, table)
    if chain.latent_shapes(model, rows):
        raise ValueError(
            "in a NumPyro model the family must be conjugate, and learned parameters and a "
            "Gaussian's missing values must be sites of the model; or use fit"
        )
    partitions = ChineseRestaurantProcess(
        prior.concentration, prior.discount, num_customers=num_rows
    )
    labels = numpyro.sample(f"{name}_labels", partitions, infer={_MIXTURE: (model, rows)})
    if jnp.ndim(labels) != 1:
        raise ValueError(
            f"the mixture {name!r} takes all rows at once, so it must be outside any plate"
        )
    numpyro.factor(
        name, chain.log_likelihood(chain.summarize(labels, model, rows), model) + log_jacobian
    )


class _VectorizableGibbs(HMCGibbs):
    """NumPyro's kernel takes one key, and `chain_method="vectorized"` passes one for each chain."""

    def init(
        self, rng_key: Array, num_warmup: int, init_params: Any, model_args: Any, model_kwargs: Any
    ) -> Any:
        init = functools.partial(super().init, model_args=model_args, model_kwargs=model_kwargs)
        if is_prng_key(rng_key):
            return init(rng_key, num_warmup, init_params)
        return jax.vmap(init, (0, None, 0))(rng_key, num_warmup, init_params)

    def sample(self, state: Any, model_args: Any, model_kwargs: Any) -> Any:
        sample = functools.partial(super().sample, model_args=model_args, model_kwargs=model_kwargs)
        return sample(state) if is_prng_key(state.rng_key) else jax.vmap(sample)(state)


def nuts_with_gibbs(
    model: Callable[[], Any],
    *,
    sampler: str = "collapsed",
    num_sweeps: int = 1,
    **nuts_options: Any,
) -> HMCGibbs:
    """A kernel for `numpyro.infer.MCMC` that alternates NUTS with sweeps of each mixture.

    Args:
        model: a NumPyro model that calls `observe_mixture` and takes no arguments. Bind its data
            with `functools.partial`, so that both updates see the same.
        sampler: "collapsed", or "blocked" for thousands of rows.
        num_sweeps: sweeps for each step of NUTS.
        nuts_options: passed to `numpyro.infer.NUTS`.
    """
    if sampler not in _MOVES:
        raise ValueError(f"sampler must be 'blocked' or 'collapsed', got {sampler!r}")
    move, num_sweeps = _MOVES[sampler], as_count("num_sweeps", num_sweeps)

    def find_mixtures(values: dict[str, Array]) -> dict[str, tuple[Mixture, Rows]]:
        def fill(site: dict[str, Any]) -> Any:
            # Before any value is known, a site that cannot be sampled still needs one.
            return values[site["name"]] if site["name"] in values else init_to_sample(site)

        filled = handlers.substitute(handlers.seed(model, 0), substitute_fn=fill)
        trace = handlers.trace(filled).get_trace()
        sites = {name: site for name, site in trace.items() if _MIXTURE in site.get("infer", {})}
        for name, site in sites.items():
            is_plain = isinstance(site["fn"], ChineseRestaurantProcess) and site["scale"] is None
            if site["is_observed"] or not is_plain:
                raise ValueError(f"site {name!r} must not be scaled, masked or conditioned on")
        return {name: site["infer"][_MIXTURE] for name, site in sites.items()}

    def sweep(key: Array, labels: Array, mixture: Mixture, rows: Rows) -> Array:
        def advance(labels: Array, key: Array) -> tuple[Array, None]:
            clusters = chain.summarize(labels, mixture, rows)
            return move(key, labels, clusters, mixture, rows)[0], None

        return canonical_labels(lax.scan(advance, labels, jax.random.split(key, num_sweeps))[0])

    def update(
        rng_key: Array, gibbs_sites: dict[str, Array], hmc_sites: dict[str, Array]
    ) -> dict[str, Array]:
        mixtures = find_mixtures(hmc_sites | gibbs_sites)
        keys = jax.random.split(rng_key, len(mixtures))
        return {
            name: sweep(key, gibbs_sites[name], *mixtures[name])
            for key, name in zip(keys, mixtures, strict=True)
        }

    sites = list(jax.eval_shape(lambda: dict.fromkeys(find_mixtures({}))))
    if not sites:
        raise ValueError("the model never calls observe_mixture; use NUTS alone")
    return _VectorizableGibbs(NUTS(lambda: model(), **nuts_options), update, sites)
