"""Clocks and tables."""

import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import jax

ON_CPU = jax.default_backend() == "cpu"


def timed(function: Callable[[], Any]) -> tuple[Any, float]:
    clock = time.process_time if ON_CPU else time.perf_counter
    start = clock()
    return jax.block_until_ready(function()), clock() - start


def best_time(function: Callable[[], Any], repeats: int = 3) -> float:
    """The shortest of several calls, after one that compiles."""
    return min([timed(function)[1] for _ in range(repeats + 1)][1:])


def _with_peak(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    result = function(*arguments)
    # Unlike `getrusage`, this starts afresh in a new process. It is in KiB.
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return result, int(peak) / 2**20


def in_new_process(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and that process's peak memory in GiB. It needs Linux."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def print_row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
