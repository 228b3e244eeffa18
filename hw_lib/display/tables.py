"""Markdown tables from Markdown cells and from DataFrames."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from string.templatelib import Template

import numpy as np
import pandas as pd

from hw_lib.display.markup import format_line

MIN_DIGITS = 4  # significant digits of a float
# Characters that can start markup, an autolink or a formula
SPECIAL_CHARACTER = re.compile(r"[\\$`*<&~|@]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(|:(?=//)|(?<=www)\.")


@dataclass(frozen=True)
class Table:
    """A table for `page.show` whose cells are Markdown with TeX.

    Parameters
    ----------
    header : sequence of str
        The column titles.
    rows : iterable of sequences
        One sequence of ``len(header)`` cells for each row. Each cell is converted with `str`.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", [list(row) for row in self.rows])  # `rows` may be an iterator
        for row in self.rows:
            if len(row) != len(self.header):
                raise ValueError(f"each of rows must have {len(self.header)} cells, as header has, not {row}")

    def _repr_markdown_(self) -> str:
        header = [_format_markdown_cell(cell, "a cell of header") for cell in self.header]
        rows = [[_format_markdown_cell(cell, "a cell of rows") for cell in row] for row in self.rows]
        return _join_cells(header, rows)


def format_dataframe(frame: pd.DataFrame) -> str:
    """Return a Markdown table that shows the index, the column labels and the data as literal text."""
    index = frame.index
    labels = [label if isinstance(label, tuple) else (label,) for label in frame.columns]
    columns = [list(frame.iloc[:, position].array) for position in range(frame.shape[1])]
    if not index.identical(pd.RangeIndex(len(index))):
        labels = [("" if name is None else name,) for name in index.names] + labels
        columns = [list(index.get_level_values(level).array) for level in range(index.nlevels)] + columns
    float_texts = _format_floats(value for values in labels + columns for value in values)

    def format_value(value: object) -> str:
        if pd.api.types.is_scalar(value) and pd.isna(value):
            return "–"
        if isinstance(value, float | np.floating):
            return float_texts[float(str(value))].replace("-", "−")
        return str(value).replace("-", "−") if isinstance(value, Integral) else _escape_text(str(value))

    header = [" ".join(map(format_value, label)) for label in labels]
    return _join_cells(header, [list(map(format_value, row)) for row in zip(*columns, strict=True)])


def _format_floats(values: Iterable[object]) -> dict[float, str]:
    """Map each float in `values` to the fewest digits, from `MIN_DIGITS`, that no other number rounds to."""
    numbers = {float(str(value)) for value in values if isinstance(value, float | np.floating | np.integer)}
    digits = {number: MIN_DIGITS for number in numbers if not math.isnan(number)}
    while True:
        texts = {number: _format_float(number, count) for number, count in digits.items()}
        groups = defaultdict(list)
        for number, text in texts.items():
            groups[float(text.replace(",", ""))].append(number)
        ambiguous = [
            each for rounded, group in groups.items() if len(group) > 1 for each in group if each != rounded
        ]
        if not ambiguous:
            return texts
        for number in ambiguous:
            digits[number] += 1


def _format_float(number: float, digit_count: int) -> str:
    if 1000 <= abs(number) < 1e15:
        return f"{number:,.{max(digit_count - len(str(int(abs(number)))), 0)}f}"
    return f"{number:z.{digit_count}g}"


def _escape_text(text: str) -> str:
    text = SPECIAL_CHARACTER.sub(lambda match: f"&#{ord(match[0])};", text)
    # MathJax searches the rendered text for $ and \, but finds no delimiter that spans elements.
    text = re.sub("&#(36|92);", r"<span>\g<0></span>", text)
    return "<br>".join(text.splitlines())


def _format_markdown_cell(cell: object, parameter: str) -> str:
    """Escape each bar, which would end the cell. In TeX, an escaped bar would be a double bar."""
    text = format_line(cell if isinstance(cell, Template) else str(cell), parameter)  # type: ignore[arg-type]
    parts = re.split(r"(\$[^$]+\$)", text)
    parts[::2] = [prose.replace("|", r"\|") for prose in parts[::2]]
    parts[1::2] = [tex.replace(r"\|", r"\Vert ").replace("|", r"\vert ") for tex in parts[1::2]]
    return "".join(parts)


def _join_cells(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, [":--"] * len(header), *rows])
