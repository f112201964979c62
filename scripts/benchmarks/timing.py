"""Clocks and tables."""

import time
from collections.abc import Callable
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


def print_row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*["---"] * len(cells))
