"""A posterior as a file, and as ArviZ's tree."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from jaxbnp import archive
from jaxbnp.archive import ArchiveError
from jaxbnp.descriptions import OpaqueError, describe, rebuild
from jaxbnp.families import Family
from jaxbnp.posterior.predictive import Draws
from jaxbnp.priors import MixtureOfFiniteMixtures, Prior
from jaxbnp.tables import Table

if TYPE_CHECKING:
    from jaxbnp.posterior.result import Posterior

_KIND, _VERSION = "posterior", 1


class UserDefined(Prior, Family):
    """Stands in for a prior or a family that a file could name but not hold."""

    part: str
    description: Any

    static_fields = ("part", "description")

    def standardize(self, *_: Any) -> NoReturn:
        raise ValueError(
            f"the saved {self.part} is your own code; pass it again as load(path, {self.part}=...)"
        )

    log_eppf = expected_clusters = num_clusters_pmf = standardize  # type: ignore[assignment]
    components = draw_rows = is_discrete = standardize  # type: ignore[assignment]


def _description(part: Any) -> Any:
    return part.description if isinstance(part, UserDefined) else describe(part)


def save(posterior: "Posterior", path: Path) -> None:
    header = {
        "prior": _description(posterior.prior),
        "family": _description(posterior.family),
        "columns": describe(posterior.data.names),
        "levels": describe(posterior.data.levels),
        "run": dataclasses.asdict(posterior.run),
    }
    arrays = {
        "data": posterior.data.values,
        "final_labels": posterior.final_labels,
        "labels": posterior.draws.labels,
        **{f"trace/{name}": trace for name, trace in posterior.traces.items()},
        **{f"latent/{name}": values for name, values in posterior.draws.latent.items()},
    }
    archive.write(path, _KIND, _VERSION, header, arrays)


def load(path: Path, given: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Posterior`."""
    header, arrays = archive.read(path, _KIND, _VERSION)
    table = Table(arrays["data"], rebuild(header["columns"]), rebuild(header["levels"]))
    fields = {
        "traces": archive.group(arrays, "trace"),
        "final_labels": arrays["final_labels"],
        "draws": Draws(arrays["labels"], archive.group(arrays, "latent")),
        "data": table,
        "run": header["run"],
    }
    for name, part in given.items():
        if part is not None:
            fields[name] = part.resolve(table) if isinstance(part, Family) else part
            if describe(fields[name]) != header[name]:
                raise ArchiveError(f"{path} was fitted with another {name} than the one given")
            continue
        try:
            fields[name] = rebuild(header[name])
        except OpaqueError:
            fields[name] = UserDefined(name, header[name])
    return fields


def to_datatree(posterior: "Posterior") -> Any:
    import xarray

    traces = dict(posterior.traces)
    if isinstance(posterior.prior, MixtureOfFiniteMixtures):
        traces["num_components"] = posterior.num_components
    axes = ("chain", "draw")
    coords = {
        name: np.arange(size) for name, size in zip(axes, posterior.entropy.shape, strict=True)
    }
    variables = {
        name: ((*axes, f"{name}_dim_0")[: trace.ndim], trace) for name, trace in traces.items()
    }
    attrs = {
        "inference_library": "jaxbnp",
        "inference_library_version": posterior.run.versions["jaxbnp"],
    }
    columns = {"column": list(map(str, posterior.data.names))}
    return xarray.DataTree.from_dict(
        {
            "posterior": xarray.Dataset(variables, coords, attrs),
            "sample_stats": xarray.Dataset({"lp": (axes, posterior.log_joint)}, coords, attrs),
            "observed_data": xarray.Dataset(
                {"data": (("row", "column"), posterior.data.values)}, columns
            ),
        }
    )
