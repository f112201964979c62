"""What the processes of a `jax.distributed` job tell each other. With one process, nothing."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils


def broadcast(array: np.ndarray, source: int) -> np.ndarray:
    """Process `source`'s array. It travels as words, which JAX neither rounds nor widens."""
    raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    words = np.pad(raw, (0, -len(raw) % 4)).view(np.uint32)
    with jax.enable_x64(False):
        words = multihost_utils.broadcast_one_to_all(words, jax.process_index() == source)
    return np.asarray(words).view(np.uint8)[: len(raw)].view(array.dtype).reshape(array.shape)


def gather(value: Any) -> list[Any]:
    """Every process's value, which JSON can hold."""
    if jax.process_count() == 1:
        return [value]
    text = np.array([*map(ord, json.dumps(value))], np.uint32)
    lengths = np.ravel(multihost_utils.process_allgather(len(text)))
    texts = multihost_utils.process_allgather(np.pad(text, (0, lengths.max() - len(text))))
    return [
        json.loads("".join(map(chr, text[:length])))
        for text, length in zip(texts, lengths, strict=True)
    ]


def require_agreement(values: dict[str, Any]) -> None:
    first, *others = gather(values)
    for process, other in enumerate(others, 1):
        if differing := [name for name in first if other[name] != first[name]]:
            raise ValueError(
                f"processes 0 and {process} differ in their {', '.join(differing)}. Every process "
                "must make the same call to fit, with all of the data."
            )


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """If the block raises in one process, raise in all: the others would wait for it for good."""
    try:
        yield
    except Exception as error:
        gather(repr(error))
        raise
    for process, message in enumerate(gather(None)):
        if message:
            raise RuntimeError(f"process {process} failed with {message}")
