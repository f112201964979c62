"""A small table of results that prints well."""

from typing import Any


def _format(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return "" if value is None else str(value)


class Report(dict[Any, dict[str, Any]]):
    """`report[row][statistic]`. A row's key is a name, or a tuple with a part for each heading."""

    def __init__(self, rows: Any = (), headings: tuple[str, ...] = ("",)) -> None:
        super().__init__(rows)
        self.headings = headings

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame.from_dict(self, orient="index").rename_axis(self.headings)

    def __repr__(self) -> str:
        lines = [[*self.headings, *next(iter(self.values()), ())]]
        for key, row in self.items():
            lines.append(
                [
                    *map(_format, key if isinstance(key, tuple) else [key]),
                    *map(_format, row.values()),
                ]
            )
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        sides = ["<" if index < len(self.headings) else ">" for index in range(len(widths))]
        return "\n".join("  ".join(map("{:{}{}}".format, line, sides, widths)) for line in lines)
