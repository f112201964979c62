import numpy as np
import numpyro.distributions as dist
import pytest

import jaxbnp as bnp
from tests import oracles
from tests.cases import PRIORS

MORE = {
    "geometric": bnp.MixtureOfFiniteMixtures(),
    "one-component": bnp.FiniteDirichlet(dist.LogNormal(0.0, 2.0), 1),
    "tiny": bnp.DirichletProcess(dist.LogNormal(-14.0, 1.0)),
}


@pytest.mark.parametrize("name", PRIORS | MORE)
def test_every_law_matches_enumeration(name):
    prior, partitions = (PRIORS | MORE)[name], oracles.partitions(6)
    probabilities = np.exp(oracles.log_priors(prior, partitions))
    pmf = np.bincount(partitions.max(1) + 1, probabilities)
    np.testing.assert_allclose(prior.num_clusters_pmf(6), pmf, atol=1e-6)
    np.testing.assert_allclose(prior.expected_clusters(6), pmf @ np.arange(7), rtol=1e-6)
    sizes = [np.bincount(labels, minlength=6) for labels in partitions[::50]]
    np.testing.assert_allclose(
        np.exp(prior.log_eppf(sizes)), probabilities[::50], rtol=1e-4, atol=1e-12
    )


def test_the_finite_dirichlet_with_a_thousand_parts():
    np.testing.assert_allclose(
        bnp.FiniteDirichlet(10.0, 1000).expected_clusters(500), 39.0395, atol=1e-4
    )


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (
            lambda: bnp.DirichletProcess(dist.Normal(1.0, 1.0)),
            ValueError,
            "lower bound must be at least 0",
        ),
        (lambda: bnp.DirichletProcess(dist.Poisson(1.0)), ValueError, "continuous"),
        (
            lambda: bnp.PitmanYor(1.0, dist.Gamma(1.0, 1.0)),
            ValueError,
            "upper bound must be at most 1",
        ),
        (lambda: bnp.PitmanYor(-0.2, dist.Beta(1.0, 1.0)), ValueError, "discount's lower bound"),
        (lambda: bnp.FiniteDirichlet(1.0, 2.5), TypeError, "num_components must be an integer"),
        (lambda: bnp.FiniteDirichlet(1.0, dist.Poisson(2.0)), TypeError, "use MixtureOfFinite"),
        (lambda: bnp.MixtureOfFiniteMixtures(3), TypeError, "use FiniteDirichlet"),
        (lambda: bnp.MixtureOfFiniteMixtures(gamma=0), ValueError, "gamma must be positive"),
        (
            lambda: bnp.MixtureOfFiniteMixtures(dist.Poisson(1e6)).expected_clusters(5),
            ValueError,
            "its mass",
        ),
    ],
)
def test_bad_parameters_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()
