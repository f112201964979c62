"""The family that `fit` takes when it is given none."""

from jaxbnp.families.base import Family
from jaxbnp.families.discrete import Categorical
from jaxbnp.families.gaussian import Gaussian
from jaxbnp.families.product import Product
from jaxbnp.tables import BOOLEAN, Table, reads_as_number

# With up to this many levels, a column is never taken for an identifier.
_FEW_LEVELS = 20


def _check_categories(name: object, levels: tuple[object, ...], num_rows: int) -> None:
    numerals = [level for level in levels if isinstance(level, str) and reads_as_number(level)]
    if len(numerals) > len(levels) / 2:
        words = [level for level in levels if level not in numerals]
        raise TypeError(
            f"column {name!r} holds numbers written as text, such as {numerals[0]!r}"
            + (f", beside {words[0]!r}" if words else "")
            + ". Convert it to numbers, or name its family in a Product."
        )
    if len(levels) > max(_FEW_LEVELS, num_rows / 2):
        raise ValueError(
            f"column {name!r} has {len(levels):,} distinct values in {num_rows:,} rows, like an "
            "identifier. Drop it, or name its family in a Product."
        )


def choose_family(table: Table) -> Family:
    """Gaussian for the columns of numbers, and Categorical for text, booleans and categories."""
    numeric: list[object] = []
    discrete: list[object] = []
    for name, levels in zip(table.names, table.levels, strict=True):
        (discrete if levels else numeric).append(name)
        if levels and levels != BOOLEAN:
            _check_categories(name, levels, len(table.values))
    if numeric and discrete:
        return Product([(numeric, Gaussian()), (discrete, Categorical())])
    return Gaussian() if numeric else Categorical()
