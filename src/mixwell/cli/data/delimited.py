"""Find the table in a CSV file as spreadsheets save it: its separator, its header and its rows."""

import contextlib
import csv
import functools
import io
import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from mixwell.cli.data.cells import Column
from mixwell.cli.data.contents import Contents, folded
from mixwell.cli.data.totals import refuse_totals
from mixwell.core.errors import DataError

# The semicolon is first, and so wins for a single column, where a comma is part of a number.
_SEPARATORS = ";,\t|"
_HEADER_WITHIN = 100


class _Row(NamedTuple):
    number: int
    cells: list[str]


def read(text: str, wanted: Collection[str], decimal: str | None) -> Contents:
    """The columns under the header, which is the row that names the most of `wanted`."""
    separator, header = _header(text, wanted)
    names = header.cells
    rows = _filled(list(itertools.islice(_rows(text, separator), header.number, None)), header)
    _check_widths(rows, header)
    numbers = [row.number for row in rows]
    refuse_totals([row.cells for row in rows], numbers)

    @functools.cache
    def column(place: int) -> Column:
        return Column(names[place], [row.cells[place] for row in rows], numbers)

    def value(place: int) -> np.ndarray:
        others = (column(other) for other, name in enumerate(names) if name and other != place)
        # A single column shows no separator, and 1.234 beside 987 may well be a thousand.
        alone = len(names) == 1 and not any(map(str.isdigit, column(place).cells))
        return column(place).values(decimal, others, plain=separator == "," or alone)

    return Contents(names, value)


def _rows(text: str, separator: str, strict: bool = True) -> Iterator[_Row]:
    """Rows count from 1 at the top of the file, as in a spreadsheet."""
    lines = (line if line.strip() else "" for line in io.StringIO(text, newline=""))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield _Row(number, [cell.strip() for cell in cells])
    except csv.Error as error:
        raise DataError(
            f"Row {number + 1} is not CSV ({error}). Look for a quotation mark that is not closed, "
            "or has text after it."
        ) from None


def _header(text: str, wanted: Collection[str]) -> tuple[str, _Row]:
    """Of equal rows the first is taken: a header among the data is an error, but lost rows none."""
    keys = set(map(folded, wanted))
    candidates = []
    for separator in _SEPARATORS:
        # A wrong separator may make nonsense of the quotes. The right one is read again, strictly.
        with contextlib.suppress(DataError):
            for row in itertools.islice(_rows(text, separator, strict=False), _HEADER_WITHIN):
                matches = len(keys.intersection(map(folded, row.cells)))
                # With no match, the fullest row serves to tell the user what the file has.
                width = len(row.cells) if matches else sum(map(_is_word, row.cells))
                if any(row.cells):
                    candidates.append(((matches, width, -row.number), separator, row))
    if not candidates:
        raise DataError(f"There is no header in the first {_HEADER_WITHIN} rows.")
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _is_word(cell: str) -> bool:
    return cell[:1].isalpha()


def _filled(rows: list[_Row], header: _Row) -> list[_Row]:
    """`rows` without the empty ones. In a single column, `""` is an empty cell and stays."""
    kept = [row for row in rows if any(row.cells) or len(row.cells) == len(header.cells) == 1]
    if not kept:
        raise DataError(f"There are no data under the header, in row {header.number}.")
    if not any(header.cells[1:]):
        for expected, row in enumerate(kept, header.number + 1):
            if row.number != expected:
                raise DataError(
                    f"Row {expected} is empty, which in a single column may be a missing value or "
                    "only a gap. Write NA there, or delete the row."
                )
    return kept


def _check_widths(rows: list[_Row], header: _Row) -> None:
    """A row of another width has its cells under the wrong names."""
    width = len(header.cells)
    named = max(place for place, name in enumerate(header.cells, 1) if name)
    # Some programs end every row but the header with a separator, or the header alone.
    alike = len({len(row.cells) for row in rows}) == 1
    for number, cells in rows:
        if len(cells) == width or (alike and len(cells) >= named and not any(cells[width:])):
            continue
        advice = (
            "Put quotes around a number or a text that holds the separator, and name every column."
            if len(cells) > width
            else "Give it a cell for each column, or delete it if it is a note."
        )
        raise DataError(
            f"Row {number}, which starts with {cells[0]!r:.40}, has {len(cells)} "
            f"cell{'s' * (len(cells) > 1)}, but the header in row {header.number} has {width}. "
            f"{advice}"
        )
