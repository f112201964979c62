import jax
import numpy as np
import pytest

from jaxbnp.numerics import linalg


@pytest.mark.parametrize("size", [1, 3, 9, 17, 40])
def test_inverse_cholesky(size):
    roots = np.random.default_rng(0).normal(size=(2, 3, size, 2 * size))
    matrices = roots @ roots.mT
    matrices[1, 2, -1, -1] = -1
    found = np.asarray(jax.jit(linalg.inverse_cholesky)(matrices.T)).transpose(3, 2, 0, 1)
    np.testing.assert_allclose(found[0], np.linalg.inv(np.linalg.cholesky(matrices[0])), atol=1e-5)
    assert not np.triu(found[0], 1).any()
    assert not np.isfinite(found[1, 2, -1, -1])
