"""Exact posteriors by enumeration, sharing no code or formula layout with the package."""

import copy
import functools
import itertools
import math
from fractions import Fraction

import numpy as np
import numpyro.distributions as dist
from scipy import stats
from scipy.special import betaln, gammaln, logsumexp, multigammaln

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


def to_scipy(law):
    value = lambda name: np.asarray(getattr(law, name), float).flat[0]  # noqa: E731
    return {
        dist.Beta: lambda: stats.beta(value("concentration1"), value("concentration0")),
        dist.Gamma: lambda: stats.gamma(value("concentration"), scale=1 / value("rate")),
        dist.GeometricProbs: lambda: stats.geom(value("probs"), loc=-1),
        dist.LogNormal: lambda: stats.lognorm(value("scale"), scale=np.exp(value("loc"))),
        dist.Normal: lambda: stats.norm(value("loc"), value("scale")),
        dist.Poisson: lambda: stats.poisson(value("rate")),
        dist.Uniform: lambda: stats.uniform(value("low"), value("high") - value("low")),
    }[type(law)]()


def quadrature(law, num_nodes):
    """Gauss-Hermite on the normal scores: values and log weights. Alike in each batch entry."""
    scores, weights = np.polynomial.hermite_e.hermegauss(num_nodes)
    tails = stats.norm.sf(np.abs(scores))
    values = np.where(scores < 0, to_scipy(law).ppf(tails), to_scipy(law).isf(tails))
    return values, np.log(weights / weights.sum())


def fixed_versions(part, num_nodes):
    """(log weight, copy) for each node of a rule over a prior's or family's hyperpriors."""
    rules = {}
    for name, law in vars(part).items():
        if isinstance(law, dist.Distribution) and not law.support.is_discrete:
            nodes = list(zip(*quadrature(law, num_nodes), strict=True))
            entries = itertools.product(nodes, repeat=math.prod(law.batch_shape))
            rules[name] = [
                (np.reshape([v for v, _ in each], law.batch_shape)[()], sum(w for _, w in each))
                for each in entries
            ]
    for nodes in itertools.product(*rules.values()):
        fixed = copy.copy(part)
        vars(fixed).update(zip(rules, (value for value, _ in nodes), strict=True))
        yield sum(log_weight for _, log_weight in nodes), fixed


def _log_finite(sizes, gamma, counts):
    """The Dirichlet-multinomial, times the ways of naming the clusters."""
    with np.errstate(divide="ignore"):
        namings = sum(np.log(np.maximum(counts - index, 0)) for index in range(len(sizes)))
    seatings = sum(np.log(gamma * counts + seated) for seated in range(sum(sizes)))
    return namings - seatings + sum(math.log(gamma + i) for size in sizes for i in range(size))


def log_prior_of_sizes(prior, sizes):
    if isinstance(prior, bnp.FiniteDirichlet):
        return _log_finite(sizes, prior.concentration / prior.num_components, prior.num_components)
    if isinstance(prior, bnp.MixtureOfFiniteMixtures):
        return logsumexp(log_component_counts(prior, sizes))
    # By seating the rows one after another.
    total, seated, discount = 0.0, 0, min(prior.discount, 1 - 1e-16)
    for index, size in enumerate(sizes):
        for joined in range(size):
            weight = joined - discount if joined else prior.concentration + index * discount
            total += math.log(max(weight / (seated + prior.concentration), 1e-300)) if seated else 0
            seated += 1
    return total


def log_component_counts(prior, sizes):
    """log p(partition, m components) at index m - 1."""
    law, counts = to_scipy(prior.num_components), np.arange(1, 2000)
    return law.logpmf(counts) - law.logsf(0) + _log_finite(sizes, prior.gamma, counts)


def sizes_of(labels):
    return tuple(sorted(np.unique(labels, return_counts=True)[1].tolist()))


def log_prior(prior, labels):
    return log_prior_of_sizes(prior, sizes_of(labels))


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


def _complete_gaussian(mean, kappa, df, scale, rows):
    size, dimension = rows.shape
    if not rows.size:
        return 0.0
    is_easy = np.abs(rows - mean).max() ** 2 < 1e4 * np.linalg.eigvalsh(scale)[0] and df < 1e4
    number, log_determinant = (
        (np.asarray, lambda a: np.linalg.slogdet(a)[1]) if is_easy else (_exact, _log_determinant)
    )
    scale, offsets = number(scale), number(rows) - number(mean)
    total = offsets.sum(0)
    updated = scale + offsets.T @ offsets - np.outer(total, total) / (number(kappa) + size)
    return (
        multigammaln((df + size) / 2, dimension)
        - multigammaln(df / 2, dimension)
        + (df * log_determinant(scale) - (df + size) * log_determinant(updated)) / 2
        + dimension / 2 * (math.log(kappa / (kappa + size)) - size * math.log(math.pi))
    )


@log_marginal.register
def _(family: bnp.Gaussian, rows):
    """Gaps must be nested. Then each column is a regression on those with fewer gaps."""
    dimension = rows.shape[1]
    mean = family.mean * np.ones(dimension)
    scale = family.scale if np.ndim(family.scale) == 2 else np.eye(dimension) * family.scale

    def of_columns(columns, rows):
        df, block = family.df - (dimension - len(columns)), np.ix_(columns, columns)
        return _complete_gaussian(mean[columns], family.kappa, df, scale[block], rows[:, columns])

    if not np.isnan(rows).any():
        return of_columns(np.arange(dimension), rows)
    order, total = np.argsort(np.isnan(rows).sum(0)), 0.0
    for count, column in enumerate(order):
        seen = rows[~np.isnan(rows[:, column])]
        total += of_columns(order[: count + 1], seen) - of_columns(order[:count], seen)
    return total


def by_column(formula):
    """From a formula for one column's observed values and that column's parameters."""

    def total(family, rows):
        names = [name for name in vars(family) if name != "levels"]
        parameters = [np.broadcast_to(getattr(family, name), rows.shape[1]) for name in names]
        return sum(
            formula(values[~np.isnan(values)], **dict(zip(names, own, strict=True)))
            for values, *own in zip(rows.T, *parameters, strict=True)
            if not np.isnan(values).all()
        )

    return total


@log_marginal.register(bnp.DiagonalGaussian)
@by_column
def _(x, mean, kappa, df, scale):
    return _complete_gaussian(mean, kappa, df, np.array([[scale]]), x[:, None])


@log_marginal.register(bnp.GaussianLocation)
@by_column
def _(x, mean, mean_sd, sd):
    return stats.multivariate_normal.logpdf(x - mean, cov=mean_sd**2 + sd**2 * np.eye(len(x)))


@log_marginal.register(bnp.UniformLocation)
@by_column
def _(x, low, high, half_width):
    room = min(high, x.min() + half_width) - max(low, x.max() - half_width)
    return math.log(room / (high - low) / (2 * half_width) ** len(x)) if room > 0 else -np.inf


@log_marginal.register(bnp.Poisson)
@by_column
def _(x, shape, rate):
    rates = rate + np.arange(len(x))
    return stats.nbinom.logpmf(x, shape + x.cumsum() - x, rates / (rates + 1)).sum()


@log_marginal.register(bnp.Bernoulli)
@by_column
def _(x, a, b):
    return betaln(a + x.sum(), b + (1 - x).sum()) - betaln(a, b)


@log_marginal.register
def _(family: bnp.Binomial, rows):
    trials = rows[:, 1::2] if family.trials is None else family.trials
    wins = rows[:, ::2] if family.trials is None else rows
    wins, losses = np.nan_to_num(wins), np.nan_to_num(trials - wins)
    a, b = family.a + wins.cumsum(0) - wins, family.b + losses.cumsum(0) - losses
    return stats.betabinom.logpmf(wins, wins + losses, a, b).sum()


def _polya_urn(counts, concentration):
    counts = counts[counts.sum(1) > 0]
    earlier = concentration + counts.cumsum(0) - counts
    return (
        stats.dirichlet_multinomial.logpmf(counts, earlier, counts.sum(1)).sum()
        if counts.size
        else 0
    )


@log_marginal.register
def _(family: bnp.Categorical, rows):
    return sum(
        _polya_urn(1.0 * (x[:, None] == family.levels[0]), family.concentration) for x in rows.T
    )


@log_marginal.register
def _(family: bnp.Multinomial, rows):
    return _polya_urn(np.nan_to_num(rows), family.concentration)


@log_marginal.register
def _(family: bnp.Product, rows):
    return sum(log_marginal(group.family, rows[:, group.columns]) for group in family.groups)


@log_marginal.register
def _(family: bnp.Nonconjugate, rows):
    """For the Student-t with 4 degrees of freedom, in one column."""
    (locs, loc_weights), (scales, scale_weights) = (
        quadrature(family.base[name], 150) for name in ("loc", "scale")
    )
    squares = np.square((rows[~np.isnan(rows)][:, None, None] - locs[:, None]) / scales)
    log_densities = (
        gammaln(2.5) - np.log(4 * np.pi) / 2 - np.log(scales) - 2.5 * np.log1p(squares / 4)
    )
    return logsumexp(log_densities.sum(0) + loc_weights[:, None] + scale_weights)


def log_priors(prior, labelings):
    """log p(partition) for each row of `labelings`, with learned parameters integrated out."""
    versions = list(fixed_versions(prior, 48))
    of_sizes = functools.cache(
        lambda sizes: logsumexp(
            [weight + log_prior_of_sizes(each, sizes) for weight, each in versions]
        )
    )
    return np.array([of_sizes(sizes_of(labels)) for labels in np.asarray(labelings)])


def log_likelihoods(family, data, labelings):
    """log p(data | partition), likewise."""
    data = np.asarray(data, float).reshape(len(data), -1)
    log_weights, versions = zip(*fixed_versions(family, 12), strict=True)
    marginals = functools.cache(
        lambda members: np.array([log_marginal(each, data[list(members)]) for each in versions])
    )
    totals = [
        sum(marginals(tuple(np.flatnonzero(labels == label))) for label in np.unique(labels))
        for labels in np.asarray(labelings)
    ]
    return logsumexp(np.array(totals) + log_weights, axis=1)


def log_joints(prior, family, data, labelings):
    return log_priors(prior, labelings) + log_likelihoods(family, data, labelings)
