from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import jaxbnp as bnp
from jaxbnp import archive
from jaxbnp.descriptions import describe, rebuild
from tests.cases import FAMILIES, PLANE, PRIORS, USUAL_PRIOR, assert_same_draws, quick_fit


@pytest.fixture
def path(tmp_path):
    return tmp_path / "posterior.npz"


def test_a_saved_posterior_comes_back_whole(path):
    posterior = quick_fit(pd.DataFrame(PLANE, columns=["größe", "$x$"]), family=None, seed=5)
    posterior.save(path)
    loaded = bnp.load(path)
    assert_same_draws(loaded, posterior)
    assert loaded.run == posterior.run
    assert loaded.run.seed == [0, 5] and "jax" in loaded.run.versions
    assert loaded.clusters() == posterior.clusters()
    assert repr(loaded) == repr(posterior)


def test_format_version_1_opens():
    """Penguins with gaps and text, under a learned concentration and scale."""
    posterior = bnp.load(Path(__file__).with_name("posterior_v1.npz"))
    assert posterior.data.names == ("species", "bill_length_mm", "body_mass_g")
    assert posterior.concentration.shape == (2, 8)
    np.testing.assert_allclose(posterior.log_density([["Gentoo", 47.0, None]]), -4.41530, atol=1e-4)


@pytest.mark.parametrize(
    "part",
    [
        *PRIORS.values(),
        *(family for name, (family, _) in FAMILIES.items() if name not in ("own", "student-t")),
        bnp.DirichletProcess(dist.TruncatedNormal(1.0, 1.0, low=0.0)),
        bnp.Gaussian(scale=dist.Gamma(1.0, 2.0).expand([3])),
        bnp.MixtureOfFiniteMixtures(dist.DiscreteUniform(1, 9)),
    ],
    ids=lambda part: type(part).__name__,
)
def test_models_are_rebuilt_from_their_descriptions(part):
    assert describe(rebuild(describe(part))) == describe(part)


def test_your_own_family_is_passed_again(path):
    family, data = FAMILIES["own"]
    posterior = quick_fit(data, prior=PRIORS[USUAL_PRIOR["own"]], family=family)
    posterior.save(path)
    np.testing.assert_array_equal(bnp.load(path).partition(), posterior.partition())
    with pytest.raises(ValueError, match=r"load\(path, family=...\)"):
        bnp.load(path).log_density(data)
    with pytest.raises(bnp.ArchiveError, match="another family"):
        bnp.load(path, family=family.replace(rate=3.0))
    np.testing.assert_array_equal(
        bnp.load(path, family=family).log_density(data), posterior.log_density(data)
    )


def test_an_interrupted_save_leaves_the_old_file_whole(path, monkeypatch):
    def write_half(file, **_):
        file.write(b"PK")
        raise KeyboardInterrupt

    (posterior := quick_fit()).save(path)
    monkeypatch.setattr(np, "savez", write_half)
    with pytest.raises(KeyboardInterrupt):
        quick_fit(seed=1).save(path)
    assert_same_draws(bnp.load(path), posterior)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("kind", "version", "message"),
    [("checkpoint", 1, "is a jaxbnp checkpoint"), ("posterior", 2, "format version 2")],
)
def test_other_files_are_refused_by_name(kind, version, message, path):
    archive.write(path, kind, version, {}, {})
    with pytest.raises(bnp.ArchiveError, match=message):
        bnp.load(path)


def test_arviz_reads_the_tree():
    import arviz

    posterior = quick_fit(num_chains=1024, num_warmup=32, num_samples=64)
    tree = posterior.to_datatree()
    data = arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree
    theirs, ours = arviz.summary(data, round_to="none"), posterior.summary()
    for name, row in ours.items():
        np.testing.assert_allclose(theirs.loc[name, "mean"], row["mean"], rtol=1e-4)
        np.testing.assert_allclose(theirs.loc[name, "mcse_mean"], row["mcse"], rtol=0.15)
