import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer import Predictive
from scipy import stats

import jaxbnp as bnp
from jaxbnp.distributions import (
    ChineseRestaurantProcess,
    DiscreteMeasure,
    LogitSticks,
    MarginalMixture,
    StickBreaking,
    StickBreakingReparam,
    random_measure,
)
from tests import oracles
from tests.significance import assert_matches_cdf, assert_matches_pmf, assert_mean

KEY = jax.random.key(0)
WEIGHTS = np.array([0.2, 0.0, 0.5, 0.3])

# Each makes a distribution whose batch shape is that of `a`.
MAKERS = {
    "sticks": lambda a: StickBreaking(a, 0.2, truncation=4),
    "logits": lambda a: LogitSticks(a, 0.2, truncation=4),
    "restaurant": lambda a: ChineseRestaurantProcess(a, 0.2, num_customers=4),
    "measure": lambda a: DiscreteMeasure(
        a[..., None, None] * np.arange(8.0).reshape(4, 2), WEIGHTS, event_dim=1
    ),
    "mixture": lambda a: MarginalMixture(dist.Normal(a[..., None] * np.arange(4.0)), WEIGHTS),
}


@pytest.mark.parametrize("name", MAKERS)
def test_broadcasting_pytrees_and_plates(name):
    make, a = MAKERS[name], np.array([0.7, 3.0])

    def model():
        with numpyro.plate("outer", 3, dim=-2), numpyro.plate("inner", 2):
            numpyro.sample("value", make(a))

    values = jax.jit(Predictive(model, num_samples=5))(KEY)["value"]
    assert values.shape == (5, 3, 2, *make(a).event_shape)
    log_prob = jax.jit(lambda distribution, values: distribution.log_prob(values))
    together = log_prob(make(a), values)
    apart = jax.jit(jax.vmap(log_prob, (0, 2), 2))(jax.vmap(make)(a), values)
    assert np.isfinite(together).all()
    np.testing.assert_allclose(together, apart, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["sticks", "logits", "restaurant"])
def test_bad_parameters_and_lengths_are_named(name):
    with pytest.raises(ValueError, match="concentration must be above -discount"):
        MAKERS[name](-0.2)
    with pytest.raises(ValueError, match=r"vectors of length|out-of-support"):
        MAKERS[name](1.0).log_prob(np.ones(7) / 7)


def test_stick_breaking_is_a_dirichlet_where_its_sticks_say_so():
    # With two weights, the first is the first stick.
    first = np.linspace(0.05, 0.95, 7)
    found = StickBreaking(2.0, 0.3, truncation=2).log_prob(np.column_stack([first, 1 - first]))
    np.testing.assert_allclose(found, stats.beta(0.7, 2.3).logpdf(first), atol=1e-5)


def test_stick_breaking_density_mean_and_draws_agree():
    sticks = StickBreaking(1.5, 0.25, truncation=4)
    draws = jax.jit(sticks.sample, static_argnums=1)(KEY, (100_000,))
    assert_matches_cdf(draws[:, 1] / draws[:, 1:].sum(1), stats.beta(0.75, 2.0).cdf)
    for weights, mean in zip(draws.T, sticks.mean, strict=True):
        assert_mean(weights, mean)
    # Any density over the true one averages to 1 under the draws.
    lighter = dist.Dirichlet(jnp.full(4, 3.0))
    assert_mean(jax.jit(lambda x: jnp.exp(lighter.log_prob(x) - sticks.log_prob(x)))(draws), 1)


def test_logit_sticks_are_log_beta_prime():
    logits = np.array([-30.0, 0.5, 30.0])
    expected = stats.betaprime(0.6, 1e5 + 0.4 * np.arange(1, 4)).logpdf(np.exp(logits)) + logits
    np.testing.assert_allclose(
        LogitSticks(1e5, 0.4, truncation=4).log_prob(logits), expected.sum(), rtol=1e-5
    )


@pytest.mark.parametrize("weights", [[0.4, 0.6, 0, 0], [0, 0.5, 0.25, 0.25]])
def test_underflowed_weights_name_the_remedy(weights):
    sticks = StickBreaking(0.3, 0.5, truncation=4)
    with pytest.raises(ValueError, match="StickBreakingReparam"):
        sticks.log_prob(np.array(weights))
    assert np.isnan(jax.jit(sticks.log_prob)(np.array(weights)))


def test_stick_breaking_at_a_large_concentration():
    found = StickBreaking(1e7, truncation=2).log_prob(np.array([1e-7, 1 - 1e-7]))
    np.testing.assert_allclose(found, stats.beta(1, 1e7).logpdf(1e-7), rtol=1e-5)


@pytest.mark.parametrize("name", ["sticks", "logits", "restaurant"])
def test_invalid_traced_parameters_never_get_a_number(name):
    value = MAKERS[name](1.0).sample(KEY)
    assert np.isnan(jax.jit(lambda a: MAKERS[name](a).log_prob(value))(-0.5))


def test_marginal_mixture_of_components_with_their_own_supports():
    trials, weights = np.array([2, 6]), np.array([0.3, 0.7])
    mixture = MarginalMixture(dist.Binomial(trials, 0.4), weights)
    pmf = stats.binom(trials, 0.4).pmf(np.arange(8)[:, None]) @ weights
    np.testing.assert_allclose(np.exp(mixture.log_prob(np.arange(8))), pmf, rtol=1e-5)
    np.testing.assert_allclose(mixture.mean, pmf @ np.arange(8), rtol=1e-5)
    assert_matches_pmf(mixture.sample(KEY, (20_000,)), pmf)

    def log_prob(highs):
        return MarginalMixture(dist.Uniform(0, highs), weights).log_prob(3.0)

    np.testing.assert_allclose(jax.grad(log_prob)(trials.astype(float)), [0, -1 / 6], rtol=1e-5)


def test_reparam_keeps_the_law_under_a_plate():
    @handlers.reparam(config={"weights": StickBreakingReparam()})
    def model():
        with numpyro.plate("groups", 2):
            numpyro.sample("weights", StickBreaking(2.0, truncation=300))

    draws = Predictive(model, num_samples=4000, parallel=True)(KEY)
    assert draws["weights_logits"].shape == (4000, 2, 299)
    assert dist.constraints.simplex(draws["weights"]).all()
    assert_matches_cdf(draws["weights"][..., 0], stats.beta(1, 2).cdf)


def test_a_models_log_of_underflowed_weights_keeps_the_gradient():
    @handlers.reparam(config={"weights": StickBreakingReparam()})
    def first_log_weight():
        return jnp.log(numpyro.sample("weights", StickBreaking(0.3, truncation=3)))[0]

    gradient = jax.grad(lambda values: handlers.substitute(first_log_weight, values)())
    found = gradient({"weights_logits": jnp.array([0.0, 200.0])})["weights_logits"]
    np.testing.assert_allclose(found, [0.5, 0], atol=1e-6)


def test_restaurant_probabilities_sum_to_one():
    partitions = oracles.partitions(6)
    found = ChineseRestaurantProcess(-0.3, 0.6, num_customers=6).log_prob(partitions)
    expected = [oracles.log_prior(bnp.PitmanYor(-0.3, 0.6), row) for row in partitions]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(np.exp(found).sum(), 1, atol=1e-5)


@pytest.mark.parametrize(
    "labels", [[1, 0, 0], [0, 2, 1], [0, -1, 0], [0, 0.5, 1], [0, 1, 9], [0, np.nan, 0]]
)
@pytest.mark.parametrize("validate_args", [True, False])
def test_labels_out_of_order_never_get_a_number(labels, validate_args):
    restaurant = ChineseRestaurantProcess(1.0, num_customers=3, validate_args=validate_args)
    with pytest.raises(ValueError, match="first appearance"):
        restaurant.log_prob(np.array(labels))
    assert jax.jit(restaurant.log_prob)(np.array(labels)) == -np.inf


def test_discrete_measure():
    measure = DiscreteMeasure(np.array([2, 1, 0, 2]), WEIGHTS)
    assert_matches_pmf(measure.sample(KEY, (20_000,)), [0.5, 0, 0.5])
    np.testing.assert_allclose(np.exp(measure.log_prob(np.arange(4))), [0.5, 0, 0.5, 0], rtol=1e-6)
    np.testing.assert_allclose(measure.cdf(np.array([-1, 0, 1.5, 2])), [0, 0.5, 0.5, 1], rtol=1e-6)
    np.testing.assert_allclose(measure.mean, 1, rtol=1e-6)


def test_marginal_mixture_ignores_weights_of_zero():
    def log_prob(weights):
        return MarginalMixture(dist.Normal(np.array([0.0, 30, 1, 2])), weights).log_prob(30.0)

    expected = np.log(0.3) + stats.norm.logpdf(28)
    value, gradient = jax.value_and_grad(log_prob)(WEIGHTS)
    np.testing.assert_allclose(value, expected, rtol=1e-6)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: DiscreteMeasure(np.ones(3), WEIGHTS), ValueError, "atoms of shape"),
        (lambda: DiscreteMeasure(np.ones(2), [1.5, -0.5]), ValueError, "weights must be at least"),
        (lambda: DiscreteMeasure(np.ones(2), [0.5, 0.4]), ValueError, "sum of the weights"),
        (lambda: DiscreteMeasure(np.ones(2)), TypeError, "weights or log_weights"),
        (lambda: MarginalMixture(dist.Normal(), WEIGHTS), ValueError, "components must have"),
        (lambda: StickBreaking(1.0, truncation=0), ValueError, "truncation"),
    ],
)
def test_bad_arguments_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_random_measure_over_a_batched_base_with_bounds():
    def model():
        with numpyro.plate("groups", 2):
            base = dist.Uniform(np.array([0.0, 10.0]), np.array([1.0, 11.0]))
            numpyro.sample("draw", random_measure("measure", base, 2.0, truncation=3))

    draws = Predictive(model, num_samples=5000, parallel=True)(KEY)
    assert (draws["draw"][..., None] == draws["measure_atoms"]).any(-1).all()
    assert_matches_cdf(draws["draw"] - np.array([0, 10]), stats.uniform.cdf)
    atoms = handlers.trace(handlers.seed(model, 0)).get_trace()["measure_atoms"]
    centers = dist.biject_to(atoms["fn"].support)(jnp.zeros((2, 3)))
    np.testing.assert_allclose(centers, [[0.5] * 3, [10.5] * 3])
    np.testing.assert_allclose(atoms["fn"].log_prob(atoms["value"]), [0, 0], atol=1e-6)
