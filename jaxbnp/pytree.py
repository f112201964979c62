"""The base class of priors, families and models."""

import copy
import dataclasses
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np


@dataclass_transform(frozen_default=True, eq_default=False)
class Pytree:
    """A frozen dataclass whose fields are pytree children, except those in `static_fields`.

    JAX rebuilds pytrees around tracers, axis numbers and placeholders, so rebuilding skips
    `__post_init__` and the checks in it. `jax.tree_util.register_dataclass` would run them.
    """

    static_fields: ClassVar[tuple[str, ...]] = ()

    def replace(self, **fields: Any) -> Self:
        """A copy with some fields changed, unchecked."""
        changed = copy.copy(self)
        vars(changed).update(fields)
        return changed

    def with_floats(self, dtype: Any) -> Self:
        """With every number, whether known or traced, as an array of that floating type."""

        def convert(leaf: Any) -> Any:
            return (
                leaf.astype(dtype) if isinstance(leaf, jax.core.Tracer) else np.asarray(leaf, dtype)
            )

        return jax.tree.map(convert, self)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, eq=False)(cls))  # type: ignore[arg-type]
        dynamic = [field.name for field in fields if field.name not in cls.static_fields]

        def flatten(node: Pytree) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
            children = [(jax.tree_util.GetAttrKey(name), getattr(node, name)) for name in dynamic]
            return children, tuple(getattr(node, name) for name in cls.static_fields)

        def unflatten(static: tuple[Any, ...], children: Any) -> Pytree:
            node = object.__new__(cls)
            vars(node).update(
                zip([*dynamic, *cls.static_fields], [*children, *static], strict=True)
            )
            return node

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)
