"""Several CPU devices and several processes. Each needs a fresh interpreter."""

import socket
import subprocess

import pytest

import jaxbnp as bnp
from tests.cases import PLANE, PLANE_FAMILY, PRIORS, Enumeration, assert_same_draws, quick_fit

OPTIONS = {"num_chains": 2048, "num_warmup": 32, "sampler": "blocked"}
# Seven rows do not divide among two devices, so one has padding.
FITS = f"""
from tests.cases import quick_fit
for name, shard_rows in (("chains", None), ("rows", True)):
    options = dict({OPTIONS}, shard_rows=shard_rows, checkpoint=f"{{folder}}/{{name}}.checkpoint")
    quick_fit(num_samples=3, **options)
    quick_fit(num_samples=8, **options).save(f"{{folder}}/{{name}}{{jax.process_index()}}")
"""


def assert_both_ways_give_the_posterior(folder, process):
    assert_same_draws(bnp.load(folder / f"chains{process}"), quick_fit(num_samples=8, **OPTIONS))
    sharded = bnp.load(folder / f"rows{process}")
    last = (trace[:, -1] for trace in sharded.traces.values())
    Enumeration(PRIORS["discount-0.4"], PLANE_FAMILY, PLANE).assert_follows(
        sharded.final_labels, *last
    )


@pytest.mark.exhaustive
def test_two_devices(python, tmp_path):
    code = f"""
import jax
jax.config.update("jax_num_cpu_devices", 2)
from jaxbnp.runner.devices import Site
used, put_state, folder = set(), Site.put_state, {str(tmp_path)!r}
Site.put_state = lambda site, state: used.add(site) or put_state(site, state)
{FITS}
assert sorted(len(site.devices) for site in used) == [1, 1, 2]
"""
    subprocess.run([*python, code], check=True, timeout=300)
    assert_both_ways_give_the_posterior(tmp_path, 0)


def test_two_processes_on_loopback(python, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    code = f"""
import sys, jax, pytest
index, folder = int(sys.argv[1]), {str(tmp_path)!r}
jax.distributed.initialize(
    {address!r}, 2, index, coordinator_bind_address={address!r},
    cluster_detection_method="deactivate"
)
{FITS}
with pytest.raises(ValueError, match="processes 0 and 1 differ in their seed"):
    quick_fit(seed=index)
with pytest.raises((RuntimeError, ValueError)[index], match="num_chains must be at least 1"):
    quick_fit(num_chains=1 - index)
"""
    processes = [subprocess.Popen([*python, code, str(index)]) for index in range(2)]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    for index in range(2):
        assert_both_ways_give_the_posterior(tmp_path, index)
