"""Families for yes-or-no answers, categories, and counts of either."""

import numbers
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from jaxbnp.families import defaults
from jaxbnp.families.base import Standardized
from jaxbnp.families.counts import DiscreteFamily, as_counts
from jaxbnp.families.dirichlet_kernel import DirichletKernel
from jaxbnp.parameters import is_traced, require
from jaxbnp.tables import BOOLEAN, Table

MAX_LEVELS = 1000


def _beta_binomial(family: Any, successes: Any, trials: Any, is_single: bool) -> Standardized:
    xp, num_columns = defaults.namespace(family, successes), successes.shape[1]
    defaults.check_shapes(family, num_columns, {"a": 1, "b": 1})
    counts = xp.stack([successes, trials - successes], -1)
    counts = xp.where(xp.isnan(counts).any(-1, keepdims=True), 0, counts).reshape(len(counts), -1)
    pairs = xp.stack([each * np.ones(num_columns) for each in (family.a, family.b)], -1)
    return DirichletKernel.standardize(counts, pairs.ravel(), (2,) * num_columns, is_single)


class Bernoulli(DiscreteFamily):
    """x ~ Bernoulli(p), p ~ Beta(a, b), in each column. Each is a number or [d].

    A column holds 0 and 1, booleans, or two words or categories. Of those, the one that sorts last
    counts as 1, as "yes" and "true" do. `levels` gives each column's (0, 1) pair explicitly.
    """

    a: Any = 1.0
    b: Any = 1.0
    levels: Any = None

    static_fields = ("levels",)

    def __post_init__(self) -> None:
        defaults.check_parameters(self, positive=("a", "b"), skip=("levels",))
        vars(self)["levels"] = _as_levels(self.levels)

    def resolve(self, table: Table) -> Self:
        def pair(column: int) -> tuple[Any, ...]:
            levels = table.levels[column] or BOOLEAN
            if set(levels) <= set(BOOLEAN):
                return BOOLEAN
            if len(levels) == 1:
                raise ValueError(
                    f"column {table.names[column]!r} only ever holds {levels[0]!r}, which could "
                    "stand for 0 or 1; give Bernoulli both levels, as in levels=['no', 'yes']"
                )
            # Any further level is then refused with its row.
            counts = [np.sum(table.values[:, column] == index) for index in range(len(levels))]
            commonest = [levels[index] for index in np.argsort(counts)[-2:]]
            return tuple(
                sorted(
                    commonest,
                    key=lambda level: level.casefold() if isinstance(level, str) else level,
                )
            )

        pairs = self.levels or tuple(map(pair, range(len(table.names))))
        family = defaults.filled(self, a=lambda: 1.0, b=lambda: 1.0)
        return family.replace(levels=_for_each_column(pairs, table))

    def standardize(self, table: Table) -> Standardized:
        if max(map(len, self.levels)) > 2:
            raise ValueError("Bernoulli takes two levels in a column; use Categorical for more")
        return _beta_binomial(self, _positions(table, self.levels, "Bernoulli"), 1, is_single=True)

    def components(self, kernel: Any, parameters: Any) -> dict[str, Any]:
        return {"probability": np.exp(parameters[::2].T)}

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        return _values(rng.binomial(1, components["probability"]), self.levels)


class Binomial(DiscreteFamily):
    """x ~ Binomial(trials, p), p ~ Beta(a, b), in each column. Each is a number or [d].

    Without `trials`, the columns come in pairs: successes, then that row's trials.
    """

    trials: Any = None
    a: Any = 1.0
    b: Any = 1.0

    def __post_init__(self) -> None:
        defaults.check_parameters(self, positive=("a", "b"))
        if self.trials is not None:
            require(
                "trials", self.trials, lambda n: (n >= 0) & (n % 1 == 0), "whole numbers from 0"
            )

    def resolve(self, table: Table) -> Self:
        return defaults.filled(self, a=lambda: 1.0, b=lambda: 1.0)

    def standardize(self, table: Table) -> Standardized:
        data, trials = as_counts(table, "Binomial"), self.trials
        num_columns = data.shape[1]
        if (num_columns % 2) if trials is None else np.shape(trials) not in ((), (num_columns,)):
            raise ValueError(
                f"Binomial needs `trials` as a number or one for each of the {num_columns} "
                "column(s), or else columns in pairs: successes, then that row's trials"
            )
        if trials is None:
            trials = data[:, 1::2]
            table = table.select(range(0, num_columns, 2))
        table.require(table.values <= trials, "successes need trials, and cannot exceed them")
        return _beta_binomial(self, table.values, trials, is_single=False)

    def components(self, kernel: Any, parameters: Any) -> dict[str, Any]:
        return {"probability": np.exp(parameters[::2].T)}

    def entries(self, components: dict[str, Any], table: Table) -> dict[tuple[str, Any], Any]:
        step = 2 if self.trials is None else 1
        return super().entries(components, table.select(range(0, len(table.names), step)))

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        """Trials that vary are those of a random row of the data."""
        probability = components["probability"]
        if self.trials is not None:
            return rng.binomial(np.asarray(self.trials, int), probability)
        trials = np.column_stack(
            [_resample(rng, each, len(probability)) for each in table.values[:, 1::2].T]
        )
        return np.stack([rng.binomial(trials, probability), trials], -1).reshape(len(trials), -1)

    def inseparable_columns(self, table: Table) -> list[Sequence[int]]:
        firsts = range(0, len(table.names), 2) if self.trials is None else ()
        return [(first, first + 1) for first in firsts]


class Categorical(DiscreteFamily):
    """x ~ Categorical(p), p ~ Dirichlet(concentration), in each column.

    Attributes:
        concentration: for each level: a number, or one for each where all columns have as many.
        levels: the values that can occur: a list, a list for each column, or a count L for 0 to
            L - 1. By default those that do occur, sorted. They may be text, booleans or numbers.
    """

    concentration: Any = 1.0
    levels: Any = None

    static_fields = ("levels",)

    def __post_init__(self) -> None:
        defaults.check_parameters(self, positive=("concentration",), skip=("levels",))
        vars(self)["levels"] = _as_levels(self.levels)

    def resolve(self, table: Table) -> Self:
        if self.levels is None and is_traced(table.values):
            raise TypeError("Categorical needs its levels when the data is traced")
        if self.levels is None:
            is_named = np.array([levels is not None for levels in table.levels])
            table.require(is_named | (table.values % 1 == 0), "a category's code must be whole")
        found = (table.distinct(column) or (0,) for column in range(len(table.names)))
        levels = _for_each_column(self.levels or tuple(found), table)
        for name, own in zip(table.names, levels, strict=True):
            if len(own) > MAX_LEVELS:
                raise ValueError(
                    f"column {name!r} has {len(own):,} levels, and Categorical takes {MAX_LEVELS:,}"
                )
            if np.shape(self.concentration) not in ((), (len(own),)):
                raise ValueError(
                    f"concentration has shape {np.shape(self.concentration)}, but column {name!r} "
                    f"has {len(own)} levels"
                )
        return defaults.filled(self, concentration=lambda: 1.0).replace(levels=levels)

    def standardize(self, table: Table) -> Standardized:
        xp, sizes = defaults.namespace(self, table.values), tuple(map(len, self.levels))
        positions = _positions(table, self.levels, "Categorical")
        counts = [positions[:, [i]] == np.arange(size) for i, size in enumerate(sizes)]
        concentration = xp.concatenate([self.concentration * np.ones(size) for size in sizes])
        return DirichletKernel.standardize(
            xp.hstack(counts).astype(float), concentration, sizes, True
        )

    def components(self, kernel: Any, parameters: Any) -> dict[str, Any]:
        return {"probability": np.exp(parameters.T)}

    def entries(self, components: dict[str, Any], table: Table) -> dict[tuple[str, Any], Any]:
        pairs = zip(table.names, self.levels, strict=True)
        keys = [("probability", f"{name} = {level}") for name, levels in pairs for level in levels]
        return dict(zip(keys, components["probability"].T, strict=True))

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        parts = np.split(components["probability"], np.cumsum([*map(len, self.levels)])[:-1], 1)
        positions = [rng.multinomial(1, part).argmax(1) for part in parts]
        return _values(np.column_stack(positions), self.levels)


class Multinomial(DiscreteFamily):
    """A row of d counts ~ Multinomial(its total, p), p ~ Dirichlet(concentration).

    `concentration` is a number or [d]. By default it averages 1, and follows the columns' shares of
    all counts. A row may be missing as a whole, but not in part.
    """

    concentration: Any = None

    def __post_init__(self) -> None:
        defaults.check_parameters(self, positive=("concentration",))

    def resolve(self, table: Table) -> Self:
        def smoothed_shares() -> Any:
            totals = defaults.over_rows("sum", as_counts(table, "Multinomial")) + 1
            return totals / totals.mean()

        defaults.check_shapes(self, len(table.names), {"concentration": 1})
        return defaults.filled(self, concentration=smoothed_shares)

    def standardize(self, table: Table) -> Standardized:
        data = as_counts(table, "Multinomial")
        xp, num_columns = defaults.namespace(data), data.shape[1]
        # Given the others' total, the observed counts would follow a different law in each row.
        is_missing = xp.isnan(data)
        if xp is np and (is_partial := is_missing & ~is_missing.all(1, keepdims=True)).any():
            row, column = np.argwhere(is_partial)[0]
            raise ValueError(
                f"row {row}, column {table.names[column]!r} is missing, so the row's total is "
                "unknown. Write 0 if there were none, or use Poisson, which allows gaps."
            )
        concentration = self.concentration * np.ones(num_columns)
        return DirichletKernel.standardize(
            xp.nan_to_num(data), concentration, (num_columns,), False
        )

    def components(self, kernel: Any, parameters: Any) -> dict[str, Any]:
        return {"probability": np.exp(parameters.T)}

    def draw_rows(self, rng: np.random.Generator, components: dict[str, Any], table: Table) -> Any:
        """With the total of a random row of the data."""
        probability = components["probability"]
        return rng.multinomial(_resample(rng, table.values.sum(1), len(probability)), probability)

    def inseparable_columns(self, table: Table) -> list[Sequence[int]]:
        return [range(len(table.names))]


def _resample(rng: np.random.Generator, counts: np.ndarray, size: int) -> np.ndarray:
    return rng.choice(counts[~np.isnan(counts)], size).astype(int)


def _values(positions: np.ndarray, levels: tuple[Any, ...]) -> np.ndarray:
    is_text = any(isinstance(level, str) for own in levels for level in own)
    kind = object if is_text else float
    return np.column_stack(
        [np.array(own, kind)[at] for own, at in zip(levels, positions.T, strict=True)]
    )


def _as_levels(levels: Any) -> tuple[tuple[Any, ...], ...] | None:
    """One tuple for all columns, or one for each."""
    if levels is None:
        return None
    if isinstance(levels, numbers.Integral):
        levels = range(int(levels))
    groups = levels if len(levels) and np.ndim(levels[0]) else [levels]
    result = tuple(tuple(np.asarray(level).item() for level in group) for group in groups)
    if any(not group or len(set(group)) < len(group) for group in result):
        raise ValueError(f"levels must be distinct, and there must be some; got {levels!r}")
    return result


def _for_each_column(levels: tuple[Any, ...], table: Table) -> tuple[Any, ...]:
    if len(levels) not in (1, len(table.names)):
        raise ValueError(f"levels has {len(levels)} lists, but data has {len(table.names)} columns")
    return levels * (len(table.names) // len(levels))


def _positions(table: Table, levels: tuple[Any, ...], family: str) -> Any:
    columns = [table.positions(column, own) for column, own in enumerate(levels)]
    for column, (positions, own) in enumerate(zip(columns, levels, strict=True)):
        named = "0 or 1" if own == BOOLEAN else f"one of {', '.join(map(repr, own[:20]))}"
        table.select([column]).require(positions[:, None] >= 0, f"{family} needs {named}")
    return defaults.namespace(columns).stack(columns, 1)
