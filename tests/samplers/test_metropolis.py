import numpy as np
import numpyro.distributions as dist
import pytest

import jaxbnp as bnp
from tests.cases import PLANE, PRIORS, Enumeration
from tests.significance import assert_matches_pmf


@pytest.mark.exhaustive
def test_a_multivariate_likelihood_that_calls_lapack_matches_its_conjugate_twin():
    def likelihood(loc):
        return dist.MultivariateNormal(loc, (0.81 + 0 * loc[0]) * np.eye(2))

    family = bnp.Nonconjugate(likelihood, {"loc": dist.Normal(np.zeros(2), 2.0)})
    prior, options = PRIORS["dirichlet"], {"num_warmup": 64, "num_samples": 1, "initial_slots": 8}
    posterior = bnp.fit(PLANE, prior=prior, family=family, num_chains=2048, **options)
    exact = Enumeration(prior, bnp.GaussianLocation(0.0, 2.0, 0.9), PLANE)
    assert_matches_pmf(posterior.num_clusters, np.bincount(exact.counts, exact.pmf))
