import jax
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbnp.plan import SAMPLERS, Plan, choose_sampler, default_num_chains


@pytest.mark.parametrize(
    ("backend", "num_rows", "num_chains", "expected"),
    [
        ("cpu", 272, 256, "collapsed"),
        ("cpu", 272, 1, "blocked"),
        ("cpu", 100_000, 256, "blocked"),
        ("gpu", 272, 256, "blocked"),
        ("gpu", 272, 65536, "collapsed"),
    ],
)
def test_automatic_sampler(backend, num_rows, num_chains, expected, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    assert choose_sampler("auto", num_rows, 2, num_chains).name == expected


@given(
    st.sampled_from([*SAMPLERS.values()]),
    st.integers(1, 10**7),
    st.integers(1, 500),
    st.integers(1, 65536),
)
def test_blocks_cover_the_chains_and_none_is_empty(sampler, num_rows, num_columns, num_chains):
    plan = Plan(sampler, num_rows, num_columns, num_chains, 10, 10, 24, 4096, 4)
    assert (plan.num_blocks - 1) * plan.block_size < num_chains <= plan.num_blocks * plan.block_size
    assert plan.stretch_length(8, 256) in range(8, 257, 8)
    assert default_num_chains(num_rows, num_columns) >= 4
