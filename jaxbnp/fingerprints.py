"""Digests of data and models that are the same in every process and release."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxbnp.parameters import is_distribution
from jaxbnp.pytree import Pytree


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, Pytree) or is_distribution(value):
        yield type(value).__name__.encode()
        names = vars(value) if isinstance(value, Pytree) else _arguments(value)
        value = {name: getattr(value, name) for name in names}
    if isinstance(value, Mapping):
        # Leaving out what is unset lets a later release add parameters.
        for name in sorted((name for name in value if value[name] is not None), key=str):
            yield f"<{name}>".encode()
            yield from _parts(value[name])
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}]".encode()
        for item in value:
            yield from _parts(item)
    elif (array := np.asarray(value)).dtype.kind in "biuf":
        yield str(array.shape).encode()
        yield np.ascontiguousarray(array, "<f8")
    else:
        yield getattr(value, "__name__", str(value)).encode()


def _arguments(distribution: Any) -> set[str]:
    wrapped = {"base_dist", "low", "high"}
    return {*distribution.arg_constraints, *(wrapped & vars(distribution).keys())}


def fingerprint(value: Any) -> str:
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(part)
    return digest.hexdigest()
