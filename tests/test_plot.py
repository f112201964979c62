import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from jaxbnp import plot
from tests.cases import PLANE, quick_fit

# As mathematics, the first would not even parse.
NAMES = [r"cost in $\oops{ or $", "$x$"]


@pytest.fixture(scope="module")
def posterior():
    yield quick_fit(pd.DataFrame(PLANE, columns=NAMES), num_warmup=32)
    plt.close("all")


@pytest.mark.parametrize(
    "draw", [plot.density, plot.clusters, plot.num_clusters, plot.co_clustering]
)
def test_each_draws_on_the_axes_given(draw, posterior):
    figure, ax = plt.subplots()
    assert draw(posterior, ax=ax) is ax
    assert ax.has_data()
    figure.savefig(io.BytesIO())


def test_column_names_stay_plain_text(posterior):
    ax = plot.clusters(posterior)
    assert [ax.get_xlabel(), ax.get_ylabel()] == NAMES
    assert not ax.yaxis.label.get_parse_math()
    assert sum(len(points.get_offsets()) for points in ax.collections) == len(PLANE)


def test_the_density_is_the_posteriors(posterior):
    x, y = plot.density(posterior, "$x$").lines[0].get_data()
    np.testing.assert_allclose(np.log(y), posterior.log_density(x, "$x$"))


def test_traces(posterior):
    axes = plot.traces(posterior, num_chains=3)
    assert [ax.get_ylabel() for ax in axes] == list(posterior.traces)
    np.testing.assert_array_equal(axes[1].lines[2].get_ydata(), posterior.entropy[2])
