import _thread
import itertools
import signal
import subprocess
import tempfile
import time

import numpy as np
import numpyro.distributions as dist
import pytest

import jaxbnp as bnp
from jaxbnp.descriptions import describe
from jaxbnp.runner.record import Record
from tests.cases import FAMILIES, PLANE, PRIORS, SAMPLERS, USUAL_PRIOR, assert_same_draws, quick_fit


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.npz"


@pytest.mark.parametrize(
    ("sampler", "family"),
    [
        *((each, "gaussian-2") for each in SAMPLERS),
        pytest.param("collapsed", "gaussian-gaps", marks=pytest.mark.exhaustive),
        ("blocked", "student-t"),
    ],
)
def test_a_finished_run_extends_to_the_draws_of_a_longer_one(sampler, family, path):
    options = {"sampler": sampler, "prior": PRIORS[USUAL_PRIOR[family]], "num_chains": 1024}
    options["family"], options["data"] = FAMILIES[family]
    first = quick_fit(checkpoint=path, num_samples=11, **options)
    assert_same_draws(quick_fit(checkpoint=path, num_samples=11, **options), first)
    assert_same_draws(
        quick_fit(checkpoint=path, num_samples=30, **options), quick_fit(num_samples=30, **options)
    )


def test_a_killed_run_resumes_to_the_same_draws(path, python):
    options = {"num_chains": 1024, "num_samples": 600}
    saving = {"checkpoint": str(path), "checkpoint_seconds": 0}
    code = f"from tests.cases import quick_fit; quick_fit(**{options | saving})"
    with subprocess.Popen([*python, code]) as process:
        while process.poll() is None and not (path.exists() and np.load(path)["sweep"].min() > 20):
            time.sleep(0.01)
        process.kill()
    assert 20 < np.load(path)["sweep"].max() < 600
    assert_same_draws(quick_fit(checkpoint=path, **options), quick_fit(**options))


@pytest.fixture
def hearing_ctrl_c():
    """A job that a shell starts in the background ignores it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.usefixtures("hearing_ctrl_c")
@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_ctrl_c_loses_no_finished_work(has_checkpoint, path, monkeypatch):
    store, calls, finished = Record.store_traces, itertools.count(), []

    def store_and_interrupt(record, block, traces, samples):
        store(record, block, traces, samples)
        finished.append(samples.stop)
        if next(calls) == 25:
            _thread.interrupt_main()

    options = {"num_chains": 1024, "num_samples": 700}
    with (
        monkeypatch.context() as patch,
        pytest.raises(KeyboardInterrupt, match="checkpoint=") as caught,
    ):
        patch.setattr(Record, "store_traces", store_and_interrupt)
        patch.setattr(tempfile, "tempdir", str(path.parent))
        quick_fit(checkpoint=path if has_checkpoint else None, **options)
    saved = caught.value.checkpoint
    assert np.load(saved)["sweep"].max() == min(max(finished) + 6, 705)
    assert_same_draws(quick_fit(checkpoint=saved, **options), quick_fit(**options))


def test_a_run_that_ran_out_of_clusters_goes_on_with_more(path):
    options = {
        "prior": bnp.DirichletProcess(0.1),
        "start": 1,
        "initial_slots": 4,
        "num_chains": 1024,
        "num_samples": 200,
    }
    with pytest.raises(bnp.TooManyClustersError):
        quick_fit(checkpoint=path, max_clusters=4, **options)
    assert np.load(path)["sweep"].max() > 0
    assert quick_fit(checkpoint=path, **options).num_clusters.max() > 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": PLANE[::-1]}, "differs in its data"),
        ({"prior": bnp.PitmanYor(1.0, 0.41)}, "differs in its prior"),
        ({"family": bnp.Gaussian()}, "differs in its family"),
        ({"seed": 1, "num_warmup": 6}, "differs in its seed, num_warmup"),
        ({"num_samples": 4}, "already holds 10 sweeps"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_left_alone(options, message, path):
    quick_fit(checkpoint=path)
    before = path.read_bytes()
    with pytest.raises(bnp.ArchiveError, match=message):
        quick_fit(checkpoint=path, **options)
    assert path.read_bytes() == before


def test_likelihoods_and_transforms_of_the_same_name_are_told_apart():
    base = {"loc": dist.Normal(0.0, 1.0)}
    narrow, again, wide = (
        bnp.Nonconjugate(lambda loc, sd=sd: dist.Normal(loc, sd), base) for sd in (1, 1, 2)
    )
    assert describe(narrow) == describe(again) != describe(wide)
    shifts = (dist.transforms.AffineTransform(shift, 1.0) for shift in (0.0, 5.0))
    near, far = (dist.TransformedDistribution(dist.Gamma(1.0, 1.0), shift) for shift in shifts)
    assert describe(near) != describe(far)


def _flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    "damage", [_flipped, lambda content: content[:-200], lambda _: b"", lambda _: b"a,b\n1,2"]
)
def test_a_damaged_checkpoint_is_refused_and_left_alone(damage, path):
    quick_fit(checkpoint=path)
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(bnp.ArchiveError, match=r"run\.npz is damaged"):
        quick_fit(checkpoint=path)
    assert path.read_bytes() == damaged
