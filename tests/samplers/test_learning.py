"""Learned parameters against quadrature. Their effect on partitions is in the contract test."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp, softmax
from sklearn.metrics import adjusted_rand_score

import jaxbnp as bnp
from jaxbnp.hyperpriors import Hyperprior
from jaxbnp.samplers import learning
from tests import oracles
from tests.cases import FAMILIES, PRIORS, USUAL_PRIOR, Enumeration, assert_fit_is_exact, quick_fit
from tests.significance import assert_matches_cdf, assert_matches_pmf, assert_mean


def posterior_means(prior, family, data, part, name):
    """Of the log of a learned parameter."""
    partitions = oracles.partitions(len(data))
    log_weights, versions = zip(*oracles.fixed_versions(part, 24), strict=True)
    if part is prior:
        rest = oracles.log_likelihoods(family, data, partitions)
        log_joints = [rest + oracles.log_priors(each, partitions) for each in versions]
    else:
        rest = oracles.log_priors(prior, partitions)
        log_joints = [rest + oracles.log_likelihoods(each, data, partitions) for each in versions]
    weights = softmax(logsumexp(log_joints, 1) + log_weights)
    return weights @ np.log([getattr(each, name) for each in versions])


@pytest.mark.parametrize(
    "concentration", [dist.Gamma(2.0, 1.0), dist.Gamma(0.1, 1.0), dist.Gamma(2.0, 2e6)]
)
def test_the_concentration_and_its_log_joint(concentration):
    prior, (family, data) = bnp.DirichletProcess(concentration), FAMILIES["gaussian-1"]
    posterior = quick_fit(data, prior=prior, family=family, num_warmup=96)
    drawn = posterior.concentration[:, -1]
    assert_mean(np.log(drawn), posterior_means(prior, family, data, prior, "concentration"))
    for value, labels, log_joint in list(
        zip(drawn, posterior.final_labels, posterior.log_joint[:, -1], strict=True)
    )[:50]:
        expected = oracles.log_joints(bnp.DirichletProcess(value), family, data, [labels])[0]
        np.testing.assert_allclose(
            log_joint, expected + oracles.to_scipy(concentration).logpdf(value), atol=1e-3
        )


def test_the_scale():
    prior, (family, data) = PRIORS[USUAL_PRIOR["diagonal"]], FAMILIES["diagonal"]
    posterior = assert_fit_is_exact(prior, family, data, "collapsed")
    assert_mean(
        np.log(posterior.traces["scale"][:, -1]),
        posterior_means(prior, family, data, family, "scale"),
    )


def test_a_scale_that_ties_pull_to_zero_is_named():
    family = bnp.DiagonalGaussian(0.0, 1e-19, 3.0, dist.Gamma(1.0, 1.0))
    with pytest.raises(ValueError, match="Tied or rounded values"):
        quick_fit(np.ones((7, 2)), family=family, num_chains=1024, num_warmup=300)


def draw_positions(prior, sizes, num_steps=40):
    seating = prior.standardize(int(sizes.sum()), len(sizes)).with_floats(np.float32)
    names = [name for name, value in vars(seating).items() if isinstance(value, Hyperprior)]

    def run(key):
        def step(positions, key):
            return learning.update_prior(key, seating, positions, sizes, int(sizes.sum())), None

        start = {name: getattr(seating, name).mode() for name in names}
        return jax.lax.scan(step, start, jax.random.split(key, num_steps))[0]

    positions = jax.jit(jax.vmap(run))(jax.random.split(jax.random.key(0), 2000))
    return {name: np.asarray(each, float) for name, each in positions.items()}


def test_a_vague_prior_keeps_its_mass_below_what_float64_holds():
    """One row says nothing, so the log concentration follows the prior: half is under -690."""
    prior = bnp.DirichletProcess(dist.Gamma(1e-3, 1e-3))
    positions = draw_positions(prior, np.float32([1, 0]), num_steps=2000)["concentration"]
    assert_matches_cdf(positions, stats.loggamma(1e-3, -np.log(1e-3)).cdf)


def test_the_discount_among_ten_million_rows():
    sizes, grid = np.float32([6e6, 3e6, 1e6, 5000, 70, 3, 1, 1]), np.linspace(0, 1, 4001)[1:-1]
    drawn = draw_positions(bnp.PitmanYor(1.0, dist.Uniform(0.0, 1.0)), sizes)["discount"]

    log_density = sum(np.log1p(i * grid) for i in range(1, 8)) + sum(
        gammaln(m - grid) - gammaln(1 - grid) for m in sizes.tolist()
    )
    assert_matches_cdf(
        1 / (1 + np.exp(-drawn)), lambda x: np.interp(x, grid, softmax(log_density).cumsum())
    )


def test_the_number_of_components():
    prior, (family, data) = PRIORS["finite-mixtures"], FAMILIES["location"]
    posterior, exact = (
        assert_fit_is_exact(prior, family, data, "collapsed"),
        Enumeration(prior, family, data),
    )
    given = {
        sizes: softmax(oracles.log_component_counts(prior, sizes))
        for sizes in set(map(oracles.sizes_of, exact.partitions))
    }
    pmf = np.append(0, exact.pmf @ [given[oracles.sizes_of(each)] for each in exact.partitions])
    assert_matches_pmf(posterior.num_components[:, -1], pmf)
    averaged = posterior.num_components_pmf()
    np.testing.assert_allclose(averaged, pmf[: len(averaged)], atol=0.01)
    assert (posterior.num_components >= posterior.num_clusters).all()


def test_a_fit_that_learns_everything_from_thousands_of_rows_with_gaps():
    rng, truth = np.random.default_rng(0), np.arange(3000) % 3
    data = 20 * truth[:, None] + rng.normal(size=(3000, 2))
    data[rng.choice(3000, 300, replace=False), rng.integers(2, size=300)] = np.nan
    posterior = bnp.fit(
        data,
        prior=bnp.PitmanYor(dist.Gamma(1.0, 1.0), dist.Uniform(0.0, 1.0)),
        family=bnp.Gaussian(df=10.0, scale=dist.LogNormal(0.0, 3.0)),
        num_chains=2,
        num_warmup=200,
        num_samples=100,
    )
    assert adjusted_rand_score(truth, posterior.partition()) > 0.99
    # Three precisions near I put the scale near df.
    assert 6 < np.median(posterior.traces["scale"]) < 14
