import functools

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import jaxbnp as bnp
from jaxbnp.tables import as_table
from tests import oracles
from tests.cases import FAMILIES, PLANE, PLANE_FAMILY, PRIORS, USUAL_PRIOR, quick_fit
from tests.significance import FALSE_ALARM_RATE, assert_matches_cdf, assert_mean

USUAL = {"categorical", "product"}


@functools.cache
def fitted(name):
    family, data = FAMILIES[name]
    return quick_fit(
        data, prior=PRIORS[USUAL_PRIOR[name]], family=family, num_chains=1024, num_warmup=40
    )


def log_evidence(posterior, data):
    return logsumexp(
        oracles.log_joints(posterior.prior, posterior.family, data, oracles.partitions(len(data)))
    )


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in USUAL else pytest.mark.exhaustive)
        for name in FAMILIES
    ],
)
def test_densities_samples_and_the_table_of_every_family(name):
    posterior = fitted(name)
    data = posterior.data.values
    # A row that is partly missing, if there is one.
    row = data[[(np.isnan(data).sum(1) % data.shape[1]).argmax()]]
    expected = np.exp(
        log_evidence(posterior, np.vstack([data, row])) - log_evidence(posterior, data)
    )
    # The draws are the last states of different chains, and so independent.
    for is_random in (True, False):
        (each,) = posterior.predictive.log_densities(as_table(row), is_random=is_random)
        assert_mean(np.exp(each), expected, 1e-9)
    np.testing.assert_allclose(posterior.log_density(row), np.log(np.exp(each).mean()))

    assert all(
        entry["lower"] <= entry["median"] <= entry["upper"]
        for entry in posterior.clusters().values()
    )
    if name != "own":
        assert np.isfinite(posterior.log_density(posterior.sample(100))).all()


@pytest.mark.parametrize(
    "name",
    [
        "product",
        *(
            pytest.param(name, marks=pytest.mark.exhaustive)
            for name in ("gaussian-gaps", "diagonal")
        ),
    ],
)
def test_samples_follow_the_marginal_density(name):
    posterior, grid = fitted(name), np.sinh(np.linspace(-6, 6, 512))
    density = np.exp(posterior.log_density(grid, columns=0))
    cdf = np.append(0, (np.diff(grid) * (density[1:] + density[:-1]) / 2).cumsum())
    np.testing.assert_allclose(cdf[-1], 1, atol=2e-3)
    # Few enough that sharing 256 measures adds little to their own noise.
    draws = np.concatenate([posterior.sample(100, seed)[:, 0] for seed in range(20)])
    assert_matches_cdf(draws, lambda x: np.interp(x, grid, cdf))


def test_counts_have_no_marginal_apart_from_their_trials():
    with pytest.raises(ValueError, match="density only together"):
        fitted("binomial").log_density([1], columns=0)


def test_predictions_and_the_table_name_the_right_clusters():
    data = np.array([[100, 5], [101, 6], [99, 4], [100, 6], [-100, 0], [-101, 1], [-99, 0]])
    posterior = quick_fit(data, family=bnp.Gaussian(0.0, 1e-4, 10.0, 10.0), num_warmup=32)
    np.testing.assert_array_equal(posterior.partition(), [0] * 4 + [1] * 3)
    np.testing.assert_array_equal(posterior.predict([[-98, 1], [98, 5], [np.nan, 7]]), [1, 0, 0])
    assert posterior.predict_proba([[0, 90]], include_new=True)[0, 2] > 0.99
    # There the clusters' densities are under exp(-900) of a new one's.
    assert posterior.predict([[1e150, 0]]).shape == (1,)
    table = posterior.clusters()
    assert table[1, "mean", 0]["lower"] < -100 < table[1, "mean", 0]["upper"] < -98
    assert table[0, "weight", None]["size"] == 4
    assert table.to_pandas().loc[(0, "sd", 1), "median"] == table[0, "sd", 1]["median"]
    assert posterior.num_clusters_pmf(min_share=0.5).argmax() == 1


@pytest.mark.parametrize("num_trials", [60, pytest.param(600, marks=pytest.mark.exhaustive)])
def test_credible_bands_cover_at_their_nominal_rate(num_trials):
    """Simulation-based calibration: measures from the prior, and data from each."""
    rng, family, point, masses = np.random.default_rng(0), PLANE_FAMILY, PLANE[3], [0.5, 0.9]
    num_covered = np.zeros(2, int)
    for seed in range(num_trials):
        sticks = rng.beta(1, 1.5, 60)
        weights = sticks * np.append(1, (1 - sticks[:-1]).cumprod())
        roots = np.linalg.cholesky(stats.invwishart(family.df, family.scale).rvs(60, rng))
        means = (
            family.mean
            + np.einsum("kij,kj->ki", roots, rng.normal(size=(60, 2))) / family.kappa**0.5
        )
        labels = rng.choice(60, 7, p=weights / weights.sum())
        data = means[labels] + np.einsum("nij,nj->ni", roots[labels], rng.normal(size=(7, 2)))
        whitened = np.linalg.solve(roots, (point - means)[..., None])[..., 0]
        truth = weights @ (stats.norm.pdf(whitened).prod(1) / np.linalg.det(roots))
        posterior = quick_fit(
            data,
            prior=PRIORS["dirichlet"],
            num_chains=1024,
            num_warmup=15,
            num_samples=1,
            seed=seed,
        )
        bands = np.array([posterior.density_band([point], mass=mass)[:, 0] for mass in masses])
        num_covered += (bands[:, 0] < truth) & (truth < bands[:, 1])
    for count, mass in zip(num_covered, masses, strict=True):
        assert stats.binomtest(count, num_trials, mass).pvalue > FALSE_ALARM_RATE
