"""Files of arrays with a JSON header: NumPy's zip format, written atomically and with no pickle."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

import numpy as np

_HEADER = "header"


class ArchiveError(ValueError):
    """A file is damaged, or is not what it was asked to be. It has been left as it was."""


def write(
    path: Path, kind: str, version: int, header: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    """Whenever this stops, `path` is the whole old file or the whole new one."""
    text = json.dumps(
        {"format": f"jaxbnp {kind}", "version": version, "arrays": sorted(arrays), **header}
    )
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("wb") as file:
            np.savez(file, **{_HEADER: np.array(text), **arrays})  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read(path: Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays. Zip's checksums cover both."""
    with path.open("rb") as file:
        try:
            arrays = dict(np.lib.npyio.NpzFile(file))
            header = json.loads(str(arrays.pop(_HEADER)))
            found_kind, found_version = header["format"], header["version"]
        except MemoryError:
            raise
        except Exception as error:  # damage surfaces as a dozen types, from zipfile and NumPy
            raise ArchiveError(f"{path} is damaged, or is no jaxbnp {kind}: {error!r}") from None
    if found_kind != f"jaxbnp {kind}":
        raise ArchiveError(f"{path} is a {found_kind}, not a jaxbnp {kind}")
    if found_version != version:
        raise ArchiveError(
            f"{path} has format version {found_version}, and this release reads version {version}"
        )
    if sorted(arrays) != header["arrays"]:
        raise ArchiveError(f"{path} is damaged: arrays are missing")
    return header, arrays


def group(arrays: dict[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """The arrays called `name/...`, by the rest of their names."""
    prefix = f"{name}/"
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
