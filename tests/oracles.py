"""Exact posteriors by enumeration, sharing no code or formula layout with the package."""

import functools
import math
from fractions import Fraction

import numpy as np
from scipy.special import multigammaln

import jaxbnp as bnp


@functools.cache
def partitions(num_rows):
    """All partitions [count, num_rows], labelled by first appearance, in lexicographic order."""
    rows = [(0,)]
    for _ in range(num_rows - 1):
        rows = [(*row, label) for row in rows for label in range(max(row) + 2)]
    return np.array(rows)


def partition_index(labels):
    """The position in `partitions` of each row of `labels`, however its clusters are numbered."""

    def code(labels):
        first_members = (labels[..., None] == labels[..., None, :]).argmax(-1)
        return first_members @ labels.shape[-1] ** np.arange(labels.shape[-1])[::-1]

    labels = np.asarray(labels)
    return np.searchsorted(code(partitions(labels.shape[-1])), code(labels))


def log_prior(prior, labels):
    """By seating the rows one after another."""
    sizes, total = {}, 0.0
    for seated, label in enumerate(np.asarray(labels).tolist()):
        opening = prior.concentration + len(sizes) * prior.discount
        weight = sizes[label] - prior.discount if label in sizes else opening
        total += math.log(weight / (seated + prior.concentration)) if seated else 0
        sizes[label] = sizes.get(label, 0) + 1
    return total


def _exact(array):
    return np.vectorize(Fraction, [object])(np.asarray(array, float))


def _log_determinant(matrix):
    """In rational arithmetic, so that no data is too ill-conditioned for the oracle."""
    total = 0.0
    while len(matrix):
        pivot = matrix[0, 0]
        total += math.log(pivot.numerator) - math.log(pivot.denominator)
        matrix = matrix[1:, 1:] - np.outer(matrix[1:, 0] / pivot, matrix[0, 1:])
    return total


@functools.singledispatch
def log_marginal(family, rows):
    """log p(rows), for a family with every parameter given. Each family registers its own."""
    raise NotImplementedError(f"no oracle for {family}")


@log_marginal.register
def _(family: bnp.Gaussian, rows):
    size, dimension = rows.shape
    scale = _exact(family.scale if np.ndim(family.scale) == 2 else np.eye(dimension) * family.scale)
    offsets = _exact(rows) - _exact(family.mean)
    total = offsets.sum(0)
    updated = scale + offsets.T @ offsets - np.outer(total, total) / (Fraction(family.kappa) + size)
    return (
        multigammaln((family.df + size) / 2, dimension)
        - multigammaln(family.df / 2, dimension)
        + (family.df * _log_determinant(scale) - (family.df + size) * _log_determinant(updated)) / 2
        + dimension
        / 2
        * (math.log(family.kappa / (family.kappa + size)) - size * math.log(math.pi))
    )


def log_joints(prior, family, data, labelings):
    """log p(data, partition) for each row of `labelings`."""
    data = np.asarray(data, float).reshape(len(data), -1)
    marginal = functools.cache(lambda members: log_marginal(family, data[list(members)]))
    return np.array(
        [
            log_prior(prior, labels)
            + sum(marginal(tuple(np.flatnonzero(labels == label))) for label in np.unique(labels))
            for labels in np.asarray(labelings)
        ]
    )
