"""Priors and families as JSON, for files; and digests of arrays."""

import functools
import hashlib
import inspect
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxbnp import families, priors
from jaxbnp.families.product import Constant, Group
from jaxbnp.parameters import is_distribution
from jaxbnp.pytree import Pytree

_EXPORTED = [getattr(module, name) for module in (families, priors) for name in module.__all__]
_CLASSES = {each.__name__: each for each in (*_EXPORTED, Constant, Group) if isinstance(each, type)}


class OpaqueError(ValueError):
    """A description stands for code, which no file holds."""


def digest(array: Any) -> str:
    values = np.ascontiguousarray(array, "<f8")
    # NaN and zero each have more than one pattern of bits.
    values = np.where(np.isnan(values), np.nan, values + 0.0)
    return f"{values.shape} {hashlib.sha256(values.data).hexdigest()}"


def _describe_distribution(law: Any) -> dict[str, Any]:
    names = list(inspect.signature(type(law).__init__).parameters)[1:]
    names = [name for name in names if name != "validate_args"]
    if "scale_tril" in names:
        names = [name for name in names if not name.endswith("_matrix")]
    if type(law).__module__.startswith("numpyro.") and all(hasattr(law, name) for name in names):
        fields = {name: getattr(law, name) for name in names}
        return {"distribution": type(law).__name__, "fields": describe(fields)}
    return {"opaque": type(law).__name__, "fields": describe(jax.tree.leaves(law))}


def describe(value: Any) -> Any:
    """As JSON. Code is described by its name, and a likelihood also by an example."""
    if is_distribution(value):
        return _describe_distribution(value)
    if isinstance(value, Pytree):
        name = type(value).__name__
        # Leaving out what is unset lets a later release add parameters.
        fields = {name: field for name, field in vars(value).items() if field is not None}
        if isinstance(value, families.Nonconjugate):
            law = value.example()
            numbers = [f"{x:.5g}" for leaf in jax.tree.leaves(law) for x in np.ravel(leaf)[:100]]
            fields["example"] = [type(law).__name__, *numbers]
        return {
            "class" if _CLASSES.get(name) is type(value) else "opaque": name,
            "fields": describe(fields),
        }
    if isinstance(value, Mapping):
        return {"mapping": {name: describe(item) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return list(map(describe, value))
    if isinstance(value, np.ndarray | jax.Array) and value.ndim:
        return {"array": value.tolist()}
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, functools.partial):
        return {"opaque": "partial", "fields": describe([value.func, value.args, value.keywords])}
    return {
        "opaque": value.__name__ if callable(value) and hasattr(value, "__name__") else str(value)
    }


def rebuild(description: Any) -> Any:
    """The reverse of `describe`. It makes only our classes and NumPyro's distributions."""
    match description:
        case list():
            return tuple(map(rebuild, description))
        case {"array": values}:
            return np.array(values)
        case {"mapping": items}:
            return {name: rebuild(item) for name, item in items.items()}
        case {"class": name, "fields": fields} if name in _CLASSES:
            return _CLASSES[name](**rebuild(fields))
        case {"distribution": name, "fields": fields}:
            from numpyro import distributions

            law = getattr(distributions, name, None)
            if isinstance(law, type) and issubclass(law, distributions.Distribution):
                return law(**rebuild(fields))
            raise OpaqueError(name)
        case dict():
            raise OpaqueError(next(iter(description.values())))
    return description
