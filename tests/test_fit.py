import gc
import subprocess
import sys
import tracemalloc

import jax
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest

import jaxbnp as bnp
from jaxbnp.runner import devices
from jaxbnp.runner.workload import Workload
from tests import oracles
from tests.cases import PLANE, PRIORS, SAMPLERS, assert_same_draws, compiling_nothing
from tests.cases import quick_fit as fit

PRIOR = PRIORS["discount-0.4"]


def test_the_compilation_guard_sees_compilation():
    with pytest.raises(AssertionError), compiling_nothing():
        jax.jit(lambda x: x + 1)(1.0)


def test_posterior_describes_the_run():
    posterior = fit()
    assert posterior.sampler == "collapsed"
    for name in ("num_clusters", "entropy", "log_joint", "concentration", "discount"):
        assert getattr(posterior, name).shape == (4096, 5)
    assert (posterior.concentration == 1.0).all() and (posterior.discount == 0.4).all()
    pmf = posterior.num_clusters_pmf()
    assert pmf[0] == 0 and pmf[3] == np.mean(posterior.num_clusters == 3)
    assert "4,096 collapsed chains" in repr(posterior)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_draws_depend_on_the_seed_alone(sampler, monkeypatch):
    first = fit(sampler=sampler, seed=7, num_samples=20)
    assert (first.log_joint != fit(sampler=sampler, seed=8, num_samples=20).log_joint).any()
    assert len(np.unique(first.log_joint, axis=0)) == 4096
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    monkeypatch.setattr(Workload, "sweep_seconds", 1.0)
    for seed in (np.int64(7), jax.random.key(7), jax.random.PRNGKey(7)):
        assert_same_draws(first, fit(sampler=sampler, seed=seed, num_samples=20))


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_warmup_only_discards_sweeps(sampler):
    whole = fit(sampler=sampler, num_warmup=0, num_samples=10)
    np.testing.assert_array_equal(fit(sampler=sampler).log_joint, whole.log_joint[:, 5:])


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_new_values_compile_nothing(sampler):
    fit(sampler=sampler)
    with compiling_nothing():
        prior = bnp.PitmanYor(3, 0)
        fit(PLANE**2, sampler=sampler, prior=prior, family=bnp.Gaussian(), seed=1, num_samples=9)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_growing_the_slots_changes_no_draw(sampler):
    # From one cluster, chains outgrow their slots over many sweeps.
    options = {
        "prior": bnp.DirichletProcess(0.1),
        "start": 1,
        "num_samples": 40,
        "num_chains": 1024,
    }
    grown, roomy = (fit(sampler=sampler, initial_slots=slots, **options) for slots in (4, 8))
    assert (grown.num_clusters > 4).any()
    # Two compiled programs may round one draw in millions differently.
    assert (grown.num_clusters != roomy.num_clusters).any(1).sum() <= 2


def test_a_frame_gives_the_draws_of_its_array():
    assert_same_draws(fit(pd.DataFrame(PLANE)), fit())


def test_default_family_ignores_units():
    plain = fit(family=None)
    scaled = fit(PLANE * [2.0**-40, 2.0**20] + [0, 2.0**30], family=None)
    assert np.mean(plain.num_clusters == scaled.num_clusters) > 0.999
    np.testing.assert_allclose(
        np.median(scaled.log_joint - plain.log_joint), 7 * 20 * np.log(2), atol=1e-3
    )


def test_no_options_find_two_groups_beside_a_far_outlier():
    rng = np.random.default_rng(0)
    posterior = bnp.fit([*rng.normal(0, 1, 20), *rng.normal(12, 1, 20), 1e9])
    labels = posterior.final_labels
    assert (labels[:, :-1] != labels[:, -1:]).all()
    assert np.mean(labels[:, :20, None] == labels[:, None, 20:40]) < 0.01
    np.testing.assert_array_equal(posterior.partition(), [0] * 20 + [1] * 20 + [2])
    assert posterior.converged


def test_a_spent_budget_warns_with_what_failed():
    with pytest.warns(bnp.ConvergenceWarning, match="in 8 sweeps: .* too few samples.*max_sweeps"):
        posterior = fit(num_samples=None, max_sweeps=8)
    assert not posterior.converged
    assert "NOT converged" in repr(posterior)


def test_a_constant_column_changes_nothing():
    padded = fit(np.insert(PLANE, 1, 2.5, axis=1), family=None)
    assert_same_draws(padded, plain := fit(family=None))
    np.testing.assert_array_equal(padded.log_density([[0, 7, 1]]), plain.log_density([[0, 1]]))
    assert (padded.sample(3)[:, 1] == 2.5).all()


@pytest.mark.parametrize("spacing", [1e-9, 0.5, 1.0])
def test_one_gaussian_is_one_cluster_however_it_is_rounded(spacing):
    data = np.round(np.random.default_rng(0).normal(size=3000) / spacing) * spacing
    posterior = bnp.fit(data, num_chains=4, num_warmup=200, num_samples=200)
    assert not posterior.partition().any()
    # On the grid and between its points alike.
    grid = np.arange(-1, 1.1, 0.25)
    np.testing.assert_allclose(posterior.log_density(grid), -0.92 - grid**2 / 2, atol=0.15)


def test_65536_chains_hold_little_more_than_their_results():
    fit()
    tracemalloc.start()
    posterior = fit(num_chains=65536, num_samples=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert posterior.num_clusters.shape == (65536, 20)
    assert posterior.num_clusters.min() >= 1
    assert peak < 1.5 * 65536 * (20 * 16 + 7 * 4)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_one_chain_on_one_row(sampler):
    prior, family = PRIORS["negative-concentration"], bnp.Gaussian(0.0, 1.0, 3.0, 2.0)
    posterior = fit([1.5], prior=prior, family=family, sampler=sampler, num_chains=1)
    np.testing.assert_array_equal(posterior.num_clusters, np.ones((1, 5)))
    np.testing.assert_allclose(
        posterior.log_joint, oracles.log_joints(prior, family, [1.5], [[0]])[0], atol=1e-5
    )


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_log_joint_of_many_collinear_rows(sampler):
    rng = np.random.default_rng(0)
    data = (rng.normal(size=(5000, 1)) + 9 * rng.integers(2, size=(5000, 1))) * [1, 3]
    family = bnp.Gaussian(0.0, 0.1, 4.0, 0.01)
    posterior = fit(
        data, family=family, sampler=sampler, num_chains=3, num_samples=10, initial_slots=24
    )
    assert posterior.entropy.dtype == np.float32
    expected = oracles.log_joints(PRIOR, family, data, posterior.final_labels)
    np.testing.assert_allclose(posterior.log_joint[:, -1], expected, rtol=0, atol=0.5)


def test_too_many_clusters_is_an_error():
    with pytest.raises(bnp.TooManyClustersError, match="max_clusters=2"):
        fit(max_clusters=2)


def test_progress_bar(capsys):
    fit(progress=False)
    assert capsys.readouterr() == ("", "")
    fit(progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"data": [[1.0, np.inf]]}, ValueError, "row 0, column 1"),
        ({"data": [[0, 0], [1e20, 0], [0, 2e20]]}, ValueError, "row 2 lies .* too far"),
        ({"data": np.ones((4, 3))}, ValueError, "mean has shape"),
        ({"prior": "dirichlet"}, TypeError, "prior must be"),
        ({"prior": bnp.DirichletProcess([1.0, 2.0])}, ValueError, "concentration must be one"),
        ({"family": bnp.Gaussian}, TypeError, "family must be"),
        ({"sampler": "nuts"}, ValueError, "sampler must be"),
        ({"num_chains": 0}, ValueError, "num_chains"),
        ({"num_samples": 2.5}, TypeError, "num_samples"),
        ({"num_warmup": -1}, ValueError, "num_warmup"),
        ({"initial_slots": 0}, ValueError, "initial_slots"),
        ({"seed": "one"}, TypeError, "seed"),
        ({"num_chains": 65536, "num_samples": 10**9}, MemoryError, "GiB.*Lower num_chains"),
        ({"data": np.ones((3, 10**5)), "family": None}, ValueError, "up to 1,000 columns"),
        ({"max_sweeps": 100}, ValueError, "not both"),
        ({"start": 0}, ValueError, "start must be at least 1"),
        ({"start": [0, 1]}, ValueError, r"labels of shape \[7\]"),
        ({"start": np.zeros((3, 7))}, ValueError, "labels for 3 chains"),
        ({"start": [0, 1, 1, 1, 1, 1, np.nan]}, ValueError, "missing label"),
        ({"shard_rows": "yes"}, TypeError, "shard_rows"),
        ({"checkpoint": "no/such/folder/run.npz"}, FileNotFoundError, "does not exist"),
    ],
)
def test_bad_requests_are_refused_before_compiling(options, error, message):
    with compiling_nothing(), pytest.raises(error, match=message):
        fit(**options)


def test_import_changes_no_jax_setting():
    code = (
        "import jax; old = dict(jax.config.values); import jaxbnp; assert old == jax.config.values"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_dropped_programs_give_their_memory_maps_back():
    """Else a process that fits some sixty shapes runs out of maps, and aborts."""

    def count_maps():
        gc.collect()
        return len(psutil.Process().memory_maps(grouped=False))

    fit()
    before = count_maps()
    devices._jit.cache_clear()
    assert count_maps() < before - 300
