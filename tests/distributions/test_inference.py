"""NUTS, SVI, and NUTS with Gibbs sweeps, against posteriors known exactly."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal
from scipy import stats
from scipy.special import expit, softmax

import jaxbnp as bnp
from experiments import binomial_effects, regression_errors, species
from jaxbnp.distributions import (
    LogitSticks,
    MarginalMixture,
    StickBreaking,
    StickBreakingReparam,
    nuts_with_gibbs,
    observe_mixture,
    random_measure,
)
from tests import oracles
from tests.cases import PLANE, PLANE_FAMILY
from tests.significance import assert_mean

KEY = jax.random.key(0)
COUNTS = np.bincount([0] * 12 + [1] * 5 + [3] * 2, minlength=50)


def run(kernel, *arguments, num_samples=400):
    """Draws [chains, samples, ...] from 32 vectorised chains, with under 1% divergences."""
    field = "diverging" if isinstance(kernel, NUTS) else "hmc_state.diverging"
    mcmc = MCMC(
        kernel,
        num_warmup=300,
        num_samples=num_samples,
        num_chains=32,
        chain_method="vectorized",
        progress_bar=False,
    )
    mcmc.run(KEY, *arguments, extra_fields=[field])
    assert mcmc.get_extra_fields()[field].mean() < 0.01
    return {
        name: np.asarray(draws) for name, draws in mcmc.get_samples(group_by_chain=True).items()
    }


def counts_model():
    weights = numpyro.sample("weights", StickBreaking(0.3, truncation=50))
    numpyro.sample("labels", dist.Categorical(weights), obs=np.repeat(np.arange(50), COUNTS))


reparametrized_model = handlers.reparam(counts_model, config={"weights": StickBreakingReparam()})
POSTERIOR_STICKS = stats.beta(1 + COUNTS[:-1], 0.3 + COUNTS.sum() - COUNTS.cumsum()[:-1])


def test_nuts_samples_50_sticks_that_underflow():
    draws = run(NUTS(reparametrized_model), num_samples=200)
    assert (draws["weights"] == 0).mean() > 0.1
    sticks = expit(draws["weights_logits"]).mean(1)
    for stick in (0, 1, 2, 3, 10, 48):
        assert_mean(sticks[:, stick], POSTERIOR_STICKS.mean()[stick])


def test_a_latent_site_without_the_reparam_names_it():
    with pytest.raises(ValueError, match="StickBreakingReparam"):
        MCMC(NUTS(counts_model), num_warmup=1, num_samples=1).run(KEY)
    with pytest.raises(ValueError, match="StickBreakingReparam"):
        SVI(counts_model, AutoNormal(counts_model), numpyro.optim.Adam(0.1), Trace_ELBO()).init(KEY)


def test_svi_finds_a_posterior_that_its_guide_contains():
    # Five rows on the last of four weights add 5 to the concentration of every stick.
    @handlers.reparam(config={"weights": StickBreakingReparam()})
    def model():
        weights = numpyro.sample("weights", StickBreaking(1.0, 0.3, truncation=4))
        numpyro.sample("labels", dist.Categorical(weights), obs=np.full(5, 3))

    def guide():
        concentration = numpyro.param("concentration", 1.0, constraint=dist.constraints.positive)
        discount = numpyro.param("discount", 0.6, constraint=dist.constraints.unit_interval)
        numpyro.sample("weights_logits", LogitSticks(concentration, discount, truncation=4))

    optimizer = numpyro.optim.Adam(lambda step: 0.1 / (1 + step / 50))
    result = SVI(model, guide, optimizer, Trace_ELBO(num_particles=128)).run(
        KEY, 1500, progress_bar=False
    )
    np.testing.assert_allclose(
        [result.params["concentration"], result.params["discount"]], [6, 0.3], rtol=0.03
    )


def test_nuts_on_a_random_measure_with_the_labels_summed_out():
    data = np.array([-0.8, 1.1])

    def model():
        measure = random_measure("measure", dist.Normal(), 0.7, truncation=12)
        mixture = MarginalMixture(dist.Normal(measure.atoms), log_weights=measure.log_weights)
        numpyro.sample("data", mixture, obs=data)
        shares = jax.nn.softmax(mixture.component_log_probs(data))
        numpyro.deterministic("together", shares.prod(0).sum())

    together, apart = (
        stats.multivariate_normal(cov=np.eye(2) + shared).pdf(data) for shared in (1, np.eye(2))
    )
    assert_mean(
        run(NUTS(model), num_samples=200)["together"].mean(1), together / (together + 0.7 * apart)
    )


def test_species_example():
    abundances = np.array([9, 1, 4, 1, 1, 2, 1])
    labels = np.repeat(np.arange(7), abundances)
    a, d = (grid.ravel() for grid in np.meshgrid(np.arange(0.1, 60, 0.2), np.arange(0.01, 1, 0.02)))
    log_likelihoods = [
        oracles.log_prior(bnp.PitmanYor(*pair), labels) for pair in zip(a, d, strict=True)
    ]
    pmf = softmax(log_likelihoods + stats.gamma(2, scale=5).logpdf(a) + stats.beta(2, 2).logpdf(d))
    draws = run(NUTS(species.model), abundances)
    assert_mean(draws["concentration"].mean(1), pmf @ a)
    assert_mean(draws["discount"].mean(1), pmf @ d)


def _partition_prior(num_rows):
    """Each partition's probability, and mean concentration, under a Gamma(2, 2) concentration."""
    grid = np.arange(0.01, 12, 0.02)
    log_priors = [
        [oracles.log_prior(bnp.DirichletProcess(a), row) for a in grid]
        for row in oracles.partitions(num_rows)
    ]
    joint = np.exp(log_priors) * stats.gamma(2, scale=0.5).pdf(grid)
    return joint.sum(1), joint @ grid / joint.sum(1)


def _likelihoods(family, rows):
    """p(rows | partition) [..., partitions] for rows [..., n]: each cluster is a Student-t."""

    def of_cluster(members):
        shape = (np.eye(members.sum()) + 1 / family.kappa) * family.scale / family.df
        return stats.multivariate_t(shape=shape, df=family.df).pdf(rows[..., members] - family.mean)

    partitions = oracles.partitions(rows.shape[-1])
    return np.stack(
        [np.prod([of_cluster(row == label) for label in set(row)], 0) for row in partitions], -1
    )


def assert_follows(draws, site, grid, weights, labels_site):
    """`weights` [grid points, partitions] is the posterior before the partition's prior."""
    num_rows = draws[labels_site].shape[-1]
    prior, concentrations = _partition_prior(num_rows)
    pmf = weights * prior / (weights * prior).sum()
    values = draws[site].reshape(32, 400, -1)[..., 0]
    assert_mean(values.mean(1), pmf.sum(1) @ grid)
    assert_mean(np.square(values).mean(1), pmf.sum(1) @ grid**2)
    assert_mean(draws["concentration"].mean(1), pmf.sum(0) @ concentrations)
    assert_mean(draws[labels_site].max(2).mean(1), pmf.sum(0) @ oracles.partitions(num_rows).max(1))


@pytest.mark.parametrize(
    "sampler", ["collapsed", pytest.param("blocked", marks=pytest.mark.exhaustive)]
)
def test_regression_example(sampler):
    x, y = np.array([-1.0, -0.5, 0.2, 0.6, 1.2]), np.array([-1.1, 1.5, 0.1, 0.9, 1.0])
    slopes = np.linspace(-10, 10, 2001)
    weights = stats.norm(0, 2).pdf(slopes)[:, None] * _likelihoods(
        regression_errors.ERRORS, y - slopes[:, None] * x
    )
    draws = run(nuts_with_gibbs(functools.partial(regression_errors.model, x, y), sampler=sampler))
    assert_follows(draws, "slope", slopes, weights, "errors_labels")


@pytest.mark.exhaustive
def test_binomial_example():
    cases, trials, axis = np.array([2, 4, 11]), np.array([20, 25, 20]), np.linspace(-7, 3, 61)
    logits = np.stack(np.meshgrid(axis, axis, axis), -1).reshape(-1, 3)
    weights = stats.binom(trials, expit(logits)).pmf(cases).prod(1)[:, None] * _likelihoods(
        binomial_effects.EFFECTS, logits
    )
    draws = run(nuts_with_gibbs(functools.partial(binomial_effects.model, cases, trials)))
    assert_follows(draws, "logits", logits[:, 0], weights, "effects_labels")


def test_the_mixtures_gradient_in_two_columns_and_a_family_parameter():
    labels, prior = np.array([0, 0, 0, 1, 1, 1, 2]), bnp.DirichletProcess(1.0)

    def model_parts(shear, kappa):
        family = bnp.Gaussian(PLANE_FAMILY.mean, kappa, 3.5, PLANE_FAMILY.scale)
        return family, PLANE + shear * PLANE[::-1] ** 2

    def log_joint(point):
        def model():
            observe_mixture("rows", prior, *model_parts(*point))

        return numpyro.infer.util.log_density(model, (), {}, {"rows_labels": labels})[0]

    def exact(point):
        return oracles.log_joints(prior, *model_parts(*point), [labels])[0]

    point = np.array([0.2, 0.5])
    value, gradient = jax.jit(jax.value_and_grad(log_joint))(point)
    np.testing.assert_allclose(value, exact(point), atol=1e-3)
    expected = [(exact(point + step) - exact(point - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(gradient, expected, rtol=1e-3)


def test_misuse_of_the_gibbs_kernel_is_named():
    def observe(family=PLANE_FAMILY):
        observe_mixture("rows", bnp.DirichletProcess(), family, jnp.asarray(PLANE))

    with pytest.raises(ValueError, match="set mean, df, scale"):
        nuts_with_gibbs(lambda: observe(bnp.Gaussian(kappa=1.0)))
    with pytest.raises(ValueError, match="outside any plate"):
        nuts_with_gibbs(lambda: numpyro.plate("plate", 7)(observe)())
    for altered in (handlers.scale(observe, scale=0.5), handlers.mask(observe, mask=False)):
        with pytest.raises(ValueError, match="scaled, masked"):
            nuts_with_gibbs(altered)
    with pytest.raises(ValueError, match="never calls observe_mixture"):
        nuts_with_gibbs(reparametrized_model)
    with pytest.raises(ValueError, match="sampler must be"):
        nuts_with_gibbs(observe, sampler="auto")
