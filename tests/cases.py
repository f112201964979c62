"""The priors, families and samplers that every contract covers. Add new ones here."""

import jax
import numpy as np
from scipy.special import softmax

import jaxbnp as bnp
from jaxbnp.samplers import State, blocked, collapsed
from tests import oracles
from tests.significance import assert_matches_pmf, assert_mean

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


class Enumeration:
    """The exact posterior of a small data set, and assertions that draws follow it."""

    def __init__(self, prior, family, data):
        self.partitions = oracles.partitions(len(data))
        self.log_joints = oracles.log_joints(prior, family, data, self.partitions)
        self.pmf = softmax(self.log_joints)
        self.counts = self.partitions.max(1) + 1
        own_sizes = (self.partitions[:, None] == self.partitions[..., None]).sum(-1)
        self.entropies = -np.log(own_sizes / len(data)).mean(1)

    def sample(self, num_chains):
        """Exact draws as a sampler's state."""
        rows = np.random.default_rng(0).choice(len(self.pmf), num_chains, p=self.pmf)
        return State(self.partitions[rows].astype(np.int32), np.zeros(num_chains, bool))

    def assert_follows(self, labels, num_clusters, entropy, log_joint):
        """Independent partitions follow the posterior, and the three numbers describe each."""
        drawn = oracles.partition_index(labels)
        assert_matches_pmf(drawn, self.pmf)
        # The count has few outcomes, so it shows a small bias that the whole table would dilute.
        assert_matches_pmf(self.counts[drawn], np.bincount(self.counts, self.pmf))
        np.testing.assert_array_equal(num_clusters, self.counts[drawn])
        np.testing.assert_allclose(entropy, self.entropies[drawn], atol=1e-5)
        np.testing.assert_allclose(log_joint, self.log_joints[drawn], rtol=0, atol=0.02)


def assert_fit_is_exact(prior, family, data, sampler, num_averaged=20, **options):
    """`fit` reaches the enumerated posterior from its own start."""
    usual = {"num_chains": 4096, "num_warmup": 50, "num_samples": 20, "initial_slots": 8}
    posterior = bnp.fit(data, prior=prior, family=family, sampler=sampler, **usual | options)
    exact = Enumeration(prior, family, data)
    traces = posterior.num_clusters, posterior.entropy, posterior.log_joint
    exact.assert_follows(posterior.final_labels, *(trace[:, -1] for trace in traces))
    assert_mean(posterior.num_clusters[:, -num_averaged:].mean(1), exact.pmf @ exact.counts)
    return posterior


def run_steps(step, state, model, data, num_steps):
    """Run every chain of `state`. Nothing here is jitted, so equal shapes compile only once."""
    step_all = jax.vmap(lambda key, state: step(key, state, model, data))
    for keys in jax.random.split(jax.random.key(0), (num_steps, len(state.labels))):
        state, info = step_all(keys, state)
    return state, info
