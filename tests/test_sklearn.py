import pickle

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from jaxbnp.sklearn import DirichletProcessMixture


@pytest.mark.exhaustive
def test_estimator_checks():
    results = check_estimator(
        DirichletProcessMixture(num_chains=2, num_warmup=8, num_samples=8), on_fail=None
    )
    assert not [
        (each["check_name"], each["exception"]) for each in results if each["status"] == "failed"
    ]
    assert sum(result["status"] == "passed" for result in results) > 30


def test_in_a_pipeline_with_a_constant_column():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [21, 20])
    data = np.column_stack([np.ones(41), 12 * truth + rng.normal(size=41)])
    pipeline = make_pipeline(
        StandardScaler(with_std=False), mixture := DirichletProcessMixture(random_state=0)
    )
    np.testing.assert_array_equal(pipeline.fit_predict(data), truth)
    assert mixture.converged_ and mixture.n_components_ == 2
    np.testing.assert_allclose(mixture.weights_, [0.5, 0.5], atol=0.05)
    np.testing.assert_allclose(mixture.means_, [[0, -6], [0, 6]], atol=0.5)
    assert mixture.covariances_.shape == (2, 2, 2)
    assert pipeline.score(data) > pipeline.score(data + 5)
    assert pickle.loads(pickle.dumps(pipeline)).score(data) == pipeline.score(data)
    rows, labels = mixture.sample(50)
    assert np.mean((rows[:, 1] > 0) == labels) > 0.9
