"""Figures of a `Posterior`. Each draws on the axes given, or on new ones, and returns them."""

import itertools
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import MaxNLocator

from jaxbnp.diagnostics import scalar_traces
from jaxbnp.posterior import Posterior
from jaxbnp.posterior.predictive import evenly_spaced

_MAX_POINTS, _MAX_MATRIX, _MAX_TRACES, _MAX_PANEL_COLUMNS = 20_000, 1000, 8, 4
_MARKERS = "os^DvP"


def _axes(ax: Any) -> Any:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _label(ax: Any, x: Any = None, y: Any = None) -> None:
    """As plain text: Matplotlib would read what lies between dollar signs as mathematics."""
    for set_label, name in ((ax.set_xlabel, x), (ax.set_ylabel, y)):
        if name is not None:
            text = f"column {name}" if isinstance(name, int) else str(name)
            set_label(text, parse_math=False, usetex=False)


def _name_levels(axis: Any, levels: Any) -> None:
    if levels:
        axis.set_ticks(range(len(levels)), list(map(str, levels)), parse_math=False, usetex=False)


def _bin_edges(values: np.ndarray) -> np.ndarray:
    """Each bin spans equally many steps of the data's grid; else rounded data would show teeth."""
    step = np.median(np.diff(np.unique(values))) if np.ptp(values) else 1
    width = step * max(round(np.ptp(values) / np.clip(2 * len(values) ** 0.5, 10, 100) / step), 1)
    return np.arange(values.min() - step / 2, values.max() + width, width)


def density(posterior: Posterior, column: Any = 0, *, mass: float = 0.9, ax: Any = None) -> Any:
    """One column's predictive density and its credible band, over a histogram of the data."""
    table = posterior.data.select([posterior.data.position(column)])
    values, ax = table.values[~np.isnan(table.values)], _axes(ax)
    if is_discrete := posterior.family.is_discrete(posterior.data, posterior.data.position(column)):
        places, counts = np.unique(values, return_counts=True)
        ax.bar(places, counts / counts.sum(), color="0.8", label="data")
        grid: Any = [table.levels[0][int(place)] for place in places] if table.levels[0] else places
        _name_levels(ax.xaxis, table.levels[0])
    else:
        ax.hist(values, _bin_edges(values), density=True, color="0.8", label="data")
        margin = np.ptp(values) / 10 or 1
        grid = places = np.linspace(values.min() - margin, values.max() + margin, 256)
    mean = np.exp(posterior.log_density(grid, [column]))
    band, label = posterior.density_band(grid, [column], mass), f"{100 * mass:g}% band"
    if is_discrete:
        ax.vlines(places, *band, color="C0", label=label)
    else:
        ax.fill_between(places, *band, color="C0", alpha=0.3, linewidth=0, label=label)
    ax.plot(places, mean, "o" if is_discrete else "-", color="C0", label="posterior mean")
    _label(ax, table.names[0], "probability" if is_discrete else "density")
    ax.legend(frameon=False)
    return ax


def clusters(posterior: Posterior, columns: Any = None, *, loss: str = "vi", ax: Any = None) -> Any:
    """The rows, coloured by the point partition and paler where it is uncertain.

    One column is drawn against the cluster, and two against each other. More give every pair, on
    a square array of axes. By default these are the first four columns of numbers.
    """
    table = posterior.data
    if columns is None:
        numeric = [index for index, levels in enumerate(table.levels) if levels is None]
        table = table.select((numeric or range(len(table.names)))[:_MAX_PANEL_COLUMNS])
    else:
        table = table.select(table.locate(columns))
    labels, rows = posterior.partition(loss), evenly_spaced(len(table.values), _MAX_POINTS)
    opacity = (1 - 0.8 * posterior.uncertainty(loss))[rows]
    values = np.column_stack([table.values, labels])[rows]
    names, levels = (*table.names, "cluster"), (*table.levels, range(min(labels.max() + 1, 20)))
    size = max(len(table.names) - 1, 1)
    if ax is None and size > 1:
        ax = plt.subplots(
            size, size, sharex="col", sharey="row", figsize=(2.6 * size,) * 2, layout="constrained"
        )[1]
    panels = np.reshape(ax := _axes(ax), (size, size))
    for (y, x), panel in np.ndenumerate(panels):
        panel.set_visible(x <= y)
        for cluster in np.unique(labels[rows]) if x <= y else ():
            is_own = labels[rows] == cluster
            panel.scatter(
                *values[is_own][:, [x, y + 1]].T,
                s=float(np.clip(8000 / len(rows), 1, 18)),
                color=f"C{cluster % 10}",
                marker=_MARKERS[cluster // 10 % len(_MARKERS)],
                alpha=opacity[is_own],
                linewidths=0,
                label=f"{cluster} (n = {np.sum(labels == cluster):,})",
            )
        _label(panel, names[x] if y == size - 1 else None, names[y + 1] if x == 0 else None)
        _name_levels(panel.xaxis, levels[x])
        _name_levels(panel.yaxis, levels[y + 1])
    if len(table.names) > 1 and labels.max() < 10:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        panels[0, 0].legend(title="cluster", **place).set_in_layout(size == 1)
    return ax


def num_clusters(posterior: Posterior, *, ax: Any = None) -> Any:
    """The prior and the posterior of the number of clusters."""
    ax, after = _axes(ax), posterior.num_clusters_pmf()
    before = posterior.prior.num_clusters_pmf(len(posterior.data.values))
    last = max(len(after) - 1, min(int(np.searchsorted(before.cumsum(), 0.99)), 3 * len(after)))
    ax.bar(np.arange(1, len(after)), after[1:], color="C0", label="posterior")
    ax.plot(np.arange(1, last + 1), before[1 : last + 1], ".-", color="0.3", label="prior")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _label(ax, "number of clusters", "probability")
    ax.legend(frameon=False)
    return ax


def traces(posterior: Posterior, names: Any = None, *, num_chains: int = 4, ax: Any = None) -> Any:
    """The first chains' traces, on an array of axes with one for each name."""
    known = scalar_traces(posterior.traces)
    names = list(itertools.islice(known, _MAX_TRACES)) if names is None else np.atleast_1d(names)
    if unknown := set(names) - set(known):
        raise ValueError(f"there is no trace {unknown.pop()!r}; choose among {', '.join(known)}")
    if ax is None:
        size = 7, 1.6 * len(names) + 0.5
        ax = plt.subplots(
            len(names), sharex=True, squeeze=False, figsize=size, layout="constrained"
        )[1][:, 0]
    sweeps = evenly_spaced(posterior.entropy.shape[1], 2000)
    for name, panel in zip(names, np.ravel(ax), strict=True):
        panel.plot(sweeps, known[name][:num_chains, sweeps].T, linewidth=0.6, alpha=0.8)
        _label(panel, y=name)
    _label(np.ravel(ax)[-1], "sample")
    return ax


def co_clustering(posterior: Posterior, rows: Any = None, *, ax: Any = None) -> Any:
    """How often two rows share a cluster, in the order of the partition; up to 1,000 rows."""
    ax, labels, uncertainty = _axes(ax), posterior.partition(), posterior.uncertainty()
    everyone = np.arange(len(labels))
    rows = evenly_spaced(len(labels), _MAX_MATRIX) if rows is None else everyone[np.asarray(rows)]
    rows = rows[np.lexsort((uncertainty[rows], labels[rows]))]
    image = ax.imshow(posterior.co_clustering(rows), vmin=0, vmax=1, cmap="Blues")
    ax.figure.colorbar(image, ax=ax, label="probability of sharing a cluster")
    _label(ax, "rows, by cluster", "rows, by cluster")
    return ax
