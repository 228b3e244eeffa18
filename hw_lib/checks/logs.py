"""Conversion of a log in any container to a table of numbers, with one row for each of its rows."""

import math
import re
import reprlib
from collections.abc import Collection, Iterable, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

from hw_lib.checks import Array

MAX_COLUMNS = 32  # a log with more columns than this, and than it has rows, is transposed
MAX_ENTRY_LENGTH = 8  # a longer entry, such as an image, is not a state

DECIMAL_COMMA = re.compile(r"-?\d+,\d+(e-?\d+)?", re.IGNORECASE)
SEPARATORS = ";", "\t", "|", ",", " "


def convert_to_table(name: str, log: Any) -> Array:
    """Return `log` as floats (rows, columns). Nested entries are flattened; text and ±∞ become NaN."""
    try:
        table = np.array(log, float)
    except TypeError, ValueError:
        table = _convert_rows(name, log)
    if table.ndim < 2 or len(table) < 2:
        raise _create_format_error(name, log)
    table = table.reshape(len(table), -1)
    row_count, column_count = table.shape
    if column_count > max(row_count, MAX_COLUMNS):
        raise ValueError(
            f"{name} must have one row for each step along axis 0, for one environment, "
            f"but has {row_count} rows of {column_count} entries"
        )
    return np.where(np.isinf(table), np.nan, table)


def raise_if_misparsed(name: str, log: Any) -> None:
    """Raise if text in `log` shows that its file was read with the wrong separator or decimal mark."""
    rows = _get_rows(log)
    entries = [*getattr(log, "columns", ())]
    for row in rows[len(rows) // 2 :][:1]:
        entries = [*(_get_entries(row) if _is_collection(row) else [row]), *entries]
    for text in (str(entry).strip() for entry in entries if isinstance(entry, str)):
        if DECIMAL_COMMA.fullmatch(text):
            raise ValueError(f"{name} contains {text!r}, with a decimal comma: read it with decimal=','")
        for separator in SEPARATORS:
            number_count = sum(math.isfinite(_parse_number(part)) for part in text.split(separator))
            is_header = separator in ";\t|" and separator in text
            if (is_header or number_count > 1) and text[0] not in "[(":
                raise ValueError(
                    f"{name} contains {text!r} as one entry, so its file was read with the wrong "
                    f"separator: read it with the separator {separator!r}"
                )


def _get_rows(log: Any) -> list[Any]:
    if hasattr(log, "to_numpy"):  # a DataFrame
        return list(log.to_numpy())
    if isinstance(log, Mapping):  # such as {"observations": …, "actions": …}
        return list(zip_longest(*filter(_is_collection, log.values())))
    return list(log) if isinstance(log, Iterable) else []


def _get_entries(row: Any) -> Iterable[Any]:
    return row.values() if isinstance(row, Mapping) else row


def _convert_rows(name: str, log: Any) -> Array:
    """Convert a ragged or mixed `log`, and pad its short rows with NaN."""
    rows = _get_rows(log)
    if not all(map(_is_collection, rows)):
        raise _create_format_error(name, log)

    flat_rows = [_flatten_row(row) for row in rows]
    table = np.full((len(flat_rows), max(map(len, flat_rows), default=0)), np.nan)
    for t, row in enumerate(flat_rows):
        table[t, : len(row)] = row
    return table


def _flatten_row(row: Any) -> list[float]:
    numbers = []
    for entry in _get_entries(row):
        if _may_contain_states(entry):
            numbers += _flatten_row(entry)
        else:
            numbers.append(_parse_number(entry))
    return numbers


def _parse_number(entry: Any) -> float:
    try:
        return float(entry)
    except TypeError, ValueError:
        return math.nan


def _is_collection(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Collection | np.void) and not isinstance(value, str | bytes)


def _may_contain_states(entry: Any) -> bool:
    """Exclude dicts such as Gymnasium's `info`, whose keys vary between rows, and images."""
    if not _is_collection(entry) or isinstance(entry, Mapping):
        return False
    return len(entry) <= MAX_ENTRY_LENGTH or all(_is_collection(item) and len(item) == 2 for item in entry)


def _create_format_error(name: str, log: Any) -> ValueError:
    if hasattr(log, "observations"):
        return ValueError(
            f"{name} must be an array of states, but is a {type(log).__name__} with the attribute "
            "`observations`: pass [episode.observations for episode in episodes]"
        )
    raise_if_misparsed(name, log)
    if isinstance(log, np.ndarray) and log.dtype == float and log.size and np.isnan(log).all():
        return ValueError(f"{name} contains only NaN: check the separator with which its file was read")
    return ValueError(
        f"trajectories must be a list of arrays, each with two or more rows of states, but {name} is "
        f"{reprlib.repr(log)}. Put a single log into a list too"
    )
