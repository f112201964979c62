"""The priors, families and samplers that every contract covers. Add new ones here."""

import numpy as np

import jaxbnp as bnp
from jaxbnp.samplers import blocked, collapsed
from tests import oracles
from tests.significance import assert_matches_pmf

SAMPLERS = {"blocked": blocked, "collapsed": collapsed}

PRIORS = {
    "dirichlet": bnp.DirichletProcess(1.5),
    "discount-0.4": bnp.PitmanYor(1.0, 0.4),
    "discount-0.8": bnp.PitmanYor(2.0, 0.8),
    "negative-concentration": bnp.PitmanYor(-0.4, 0.6),
}

_rng = np.random.default_rng(0)
PLANE = _rng.normal(size=(7, 2)) + np.array([0, 0, 0, 2, 2, 2, -1])[:, None]
PLANE_FAMILY = bnp.Gaussian([0.5, 1.0], kappa=0.3, df=3.5, scale=[[1.5, 0.4], [0.4, 1.0]])

# Each is a family with all of its parameters given, and data small enough to enumerate.
FAMILIES = {
    "gaussian-1": (bnp.Gaussian(20.0, 0.05, 3.0, 2.0), [16.1, 18.5, 19.2, 20.0, 21.3, 23.0, 26.5]),
    "gaussian-2": (PLANE_FAMILY, PLANE),
    # Five columns are the fewest that take the dense linear algebra.
    "gaussian-5": (bnp.Gaussian(0.0, 1.0, 9.0, [5.0, 4, 6, 5, 7]), _rng.normal(size=(7, 5))),
}


def assert_fit_is_exact(prior, family, data, sampler, **options):
    """The chains' last partitions follow the enumerated posterior, and the traces describe them."""
    options = {
        "num_chains": 8192,
        "num_warmup": 60,
        "num_samples": 2,
        "initial_slots": 12,
    } | options
    posterior = bnp.fit(
        data, prior=prior, family=family, sampler=sampler, progress=False, **options
    )
    partitions = oracles.partitions(len(data))
    log_joints = oracles.log_joints(prior, family, data, partitions)
    pmf = np.exp(log_joints - log_joints.max())
    drawn = oracles.partition_index(posterior.final_labels)
    counts = partitions.max(1) + 1
    assert_matches_pmf(drawn, pmf)
    # The count has few outcomes, so it shows a small bias that the whole table would dilute.
    assert_matches_pmf(counts[drawn], np.bincount(counts, pmf))

    own_sizes = (partitions[:, None] == partitions[..., None]).sum(-1)
    entropies = -np.log(own_sizes / len(data)).mean(1)
    np.testing.assert_array_equal(posterior.num_clusters[:, -1], counts[drawn])
    np.testing.assert_allclose(posterior.entropy[:, -1], entropies[drawn], atol=1e-5)
    np.testing.assert_allclose(posterior.log_joint[:, -1], log_joints[drawn], rtol=0, atol=0.02)
    return posterior
