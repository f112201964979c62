"""The priors, families and samplers that every contract covers. Add new ones here."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import gammaln
from scipy import stats
from scipy.special import softmax

import jaxbnp as bnp
from jaxbnp.samplers import State, blocked, chain, collapsed
from tests import oracles
from tests.significance import assert_matches_pmf, assert_mean

SAMPLERS = {"blocked": blocked, "collapsed": collapsed}

PRIORS = {
    "dirichlet": bnp.DirichletProcess(1.5),
    "discount-0.4": bnp.PitmanYor(1.0, 0.4),
    "discount-0.8": bnp.PitmanYor(2.0, 0.8),
    "negative-concentration": bnp.PitmanYor(-0.4, 0.6),
    "finite": bnp.FiniteDirichlet(2.0, 4),
    "finite-mixtures": bnp.MixtureOfFiniteMixtures(dist.Poisson(4.0), 0.7),
    "learned-concentration": bnp.DirichletProcess(dist.Gamma(2.0, 1.0)),
    "learned-both": bnp.PitmanYor(dist.Uniform(0.0, 3.0), dist.Beta(2.0, 3.0)),
    "learned-finite": bnp.FiniteDirichlet(dist.LogNormal(1.0, 1.0), 5),
}

_rng = np.random.default_rng(0)
PLANE = _rng.normal(size=(7, 2)) + np.array([0, 0, 0, 2, 2, 2, -1])[:, None]
PLANE_FAMILY = bnp.Gaussian([0.5, 1.0], kappa=0.3, df=3.5, scale=[[1.5, 0.4], [0.4, 1.0]])

_SPACE = _rng.normal(size=(7, 5))
_COUNTS = np.array([[0, 3, 1], [1, 5, 0], [0, 2, 2], [4, 0, 1], [6, 1, 1], [3, 3, 0], [9, 0, 4.0]])


def with_gaps(data, *cells):
    data = np.array(data, float)
    for cell in cells:
        data[cell] = np.nan
    return data


class Exponential(bnp.ColumnFamily):
    """A user's own family, with only what that requires."""

    shape: float = 1.0
    rate: float = 1.0

    def statistics(self, x):
        return jnp.ones_like(x), x

    def column_marginal(self, sums):
        count, total = sums
        return (
            gammaln(self.shape + count)
            - gammaln(self.shape)
            + self.shape * jnp.log(self.rate)
            - (self.shape + count) * jnp.log(self.rate + total)
        )

    def column_parameters(self, key, sums):
        count, total = sums
        return bnp.log_gamma(key, self.shape + count) - jnp.log(self.rate + total)

    def column_likelihood(self, log_rate, x):
        return log_rate - jnp.exp(log_rate) * x


@oracles.log_marginal.register(Exponential)
@oracles.by_column
def _(x, shape, rate):
    return stats.lomax.logpdf(x, shape + np.arange(len(x)), scale=rate + x.cumsum() - x).sum()


def student_t(loc, scale):
    return dist.StudentT(4.0, loc, scale)


# Each is a family with all of its parameters given, and data small enough to enumerate.
FAMILIES = {
    "gaussian-1": (bnp.Gaussian(20.0, 0.05, 3.0, 2.0), [16.1, 18.5, 19.2, 20.0, 21.3, 23.0, 26.5]),
    "gaussian-2": (PLANE_FAMILY, PLANE),
    # Five columns are the fewest that take the dense linear algebra.
    "gaussian-5": (bnp.Gaussian(0.0, 1.0, 9.0, [5.0, 4, 6, 5, 7]), _SPACE),
    "gaussian-gaps": (
        bnp.Gaussian([0.0, 0.5, 0.0], 0.5, 5.0, 1.2 * np.eye(3) + 0.8),
        with_gaps(_SPACE[:, :3] + PLANE[:, :1], (1, 0), (3, [0, 2]), (4, 0), 6),
    ),
    "gaussian-learned": (bnp.Gaussian(0.5, 0.3, 3.5, dist.LogNormal(np.zeros(2), 0.7)), PLANE[:6]),
    "diagonal": (
        bnp.DiagonalGaussian([0.5, 1.0], [0.3, 1.0], [3.0, 2.0], dist.Gamma(4.0, 3.0)),
        with_gaps(PLANE, (0, 1), (4, 0)),
    ),
    "location": (bnp.GaussianLocation([0.0, 1.0], [2.0, 1.0], 0.9), with_gaps(PLANE, (2, 1))),
    "uniform": (bnp.UniformLocation([-2.0, -1.5], 3.0, [1.5, 2.0]), with_gaps(PLANE, (2, 1))),
    "poisson": (bnp.Poisson([2.0, 0.5, 1.0], 0.6), with_gaps(_COUNTS, (0, 1), (5, 0))),
    "bernoulli": (bnp.Bernoulli(0.5, [0.4, 1.0, 2.0]), with_gaps(_COUNTS > 1, (1, 1), 3)),
    "binomial": (bnp.Binomial(a=0.8, b=1.5), with_gaps(_COUNTS[:, :2].cumsum(1), (2, 0))),
    "categorical": (bnp.Categorical([0.5, 1.0, 0.3], 3), with_gaps(_COUNTS % 3, (6, 2))),
    "multinomial": (bnp.Multinomial([1.0, 2.0, 0.5]), with_gaps(_COUNTS, 2)),
    "product": (
        bnp.Product({(2, 0): bnp.Gaussian(0.5, 0.3, 3.5, 1.5), 1: bnp.Binomial(9, 0.5, 1.0)}),
        with_gaps(np.insert(PLANE, 1, _COUNTS[:, 0], 1), (0, 0), (3, 1), (5, [0, 2])),
    ),
    "own": (Exponential([2.0, 1.0, 3.0], 2.0), with_gaps(_COUNTS + 0.1, (1, 2))),
    "student-t": (
        bnp.Nonconjugate(
            student_t, {"loc": dist.Normal(0, 1.5), "scale": dist.LogNormal(-0.3, 0.4)}
        ),
        with_gaps(PLANE.sum(1), 1),
    ),
}
# To spare compiling, the usual run pairs each family with one prior.
USUAL_PRIOR = dict.fromkeys(FAMILIES, "discount-0.4") | {
    "gaussian-1": "learned-concentration",
    "gaussian-gaps": "negative-concentration",
    "location": "finite-mixtures",
    "uniform": "finite",
    "poisson": "learned-both",
    "bernoulli": "learned-finite",
    "categorical": "finite-mixtures",
    "multinomial": "discount-0.8",
    "own": "dirichlet",
}


def has_latent_values(prior, family, data):
    model, rows, _ = bnp.Mixture(prior, family).standardize(data)
    return bool(chain.latent_shapes(model, rows))


class Enumeration:
    """The exact posterior of a small data set, and assertions that draws follow it."""

    def __init__(self, prior, family, data):
        self.partitions = oracles.partitions(len(data))
        self.log_joints = oracles.log_joints(prior, family, data, self.partitions)
        self.has_latent_values = has_latent_values(prior, family, data)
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
        assert np.isfinite(log_joint).all()
        if not self.has_latent_values:
            np.testing.assert_allclose(log_joint, self.log_joints[drawn], rtol=0, atol=0.02)


def assert_fit_is_exact(prior, family, data, sampler, num_averaged=20, **options):
    """`fit` reaches the enumerated posterior from its own start."""
    usual = {"num_chains": 4096, "num_warmup": 32, "num_samples": 8, "initial_slots": 8}
    if isinstance(family, bnp.Nonconjugate):
        # Without split-merge the start fades by a factor e only every 15 sweeps.
        usual["num_warmup"] = 128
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


def quick_fit(data=PLANE, **options):
    """A few sweeps, in the programs that the contract test compiles."""
    usual = {"prior": PRIORS["discount-0.4"], "family": PLANE_FAMILY, "num_chains": 4096}
    return bnp.fit(
        data, **usual | {"initial_slots": 8, "num_warmup": 5, "num_samples": 5} | options
    )


def assert_same_draws(left, right):
    np.testing.assert_equal(left.traces, right.traces)
    np.testing.assert_array_equal(left.final_labels, right.final_labels)


@contextlib.contextmanager
def compiling_nothing():
    events = []

    def listen(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not [event for event in events if "backend_compile" in event]
