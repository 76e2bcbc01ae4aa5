"""Finds the separator, the header and the kind of each column from the top of a text table."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from heplearn.errors import InputError, listing

GAPS = ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>", "?", "-")
# In a column of text, "none", "Na" or "-" may well be meant.
TEXT_GAPS = ("NA", "N/A", "#N/A", "n/a", "nan", "NaN", "NAN", "-nan", "null", "NULL", "None", "<NA>")
BOOLEANS = ("false", "true")
SPACES = " "
_SEPARATORS = ("\t", ";", "|", ",")
_NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)
_GROUPED = re.compile(r"[-+−]?\d{1,3}([.,' \xa0\u202f]\d{3})+([.,]\d+)?")
_LIST = re.compile(r"\[[-+.,\w]*\]")
_LONG_LIST = re.compile(r"(\[[-+.,\w]{1000}[-+.\w]*),[-+.,\w]*\]")
_INTEGER = re.compile(r"[-+]?\d+")
_COMMA_DECIMAL = re.compile(r"[-+−]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_COMMA_OR_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Layout:
    separator: str
    skip_lines: int
    names: list[str]
    has_header: bool
    dtypes: list[str]
    decimal_comma: bool
    lists: list[str]


def is_comment(line: str) -> bool:
    """`#DIV/0!` and `#12` are cells. A short line that starts so is passed over as any other would be."""
    return bool(re.match(r"\s*#(\s|#|$)", line))


def find_layout(lines: Sequence[str]) -> Layout:
    lines = [_LONG_LIST.sub(r"\1]", line) for line in lines]  # the csv module has a limit on a cell's length
    separator = _separator([line for line in lines if line.strip() and not is_comment(line)])
    rows = _rows(lines, separator)
    data = [(end, cells) for end, cells in rows if not is_comment(cells[0])]
    if not data:
        raise InputError("the file is empty.")
    width = Counter(len(cells) for _, cells in reversed(data)).most_common(1)[0][0]
    start = _first_full_row(data, width)
    (end, first), body = data[start], [cells for _, cells in data[start + 1 :] if len(cells) == width]
    if has_header := _is_header(first, body):
        if len(body) > 1 and set(body[0]) - {""} == {"-"} and width > 1:
            raise InputError(
                "the row under the header has only dashes, so it may be units or an event. Remove it, or write nan."
            )
        names = [first[0].removeprefix("#"), *first[1:]]
    else:
        above = [(stop, cells) for stop, cells in rows if stop < end]
        names = _commented_header(above[-1][1], width) if above else []
        end, body, has_header = above[-1][0] if above else 0, [first, *body], bool(names)
    names = [name or f"column{i}" for i, name in enumerate(names or [""] * width)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"the header names {listing(repeated)} more than once. Rename the repeats.")
    columns = [[row[i] for row in body if row[i].lower() not in GAPS] for i in range(width)]
    lists = {
        name: elements for name, cells in zip(names, columns, strict=True) if (elements := _elements(cells)) is not None
    }
    columns = [lists.get(name, cells) for name, cells in zip(names, columns, strict=True)]
    dtypes = [_dtype(cells) for cells in columns]
    numbers = [cell for cells, kind in zip(columns, dtypes, strict=True) if kind != "text" for cell in cells]
    return Layout(separator, end, names, has_header, dtypes, _has_decimal_comma(numbers, separator), list(lists))


def _elements(cells: Sequence[str]) -> list[str] | None:
    """Return the elements of cells such as `[1,2]`, or None if they are not all lists of numbers."""
    if not cells or not all(map(_LIST.fullmatch, cells)):
        return None
    elements = [element for cell in cells for element in cell[1:-1].split(",") if element.lower() not in GAPS]
    return None if _dtype(elements) == "text" else elements


def _rows(lines: Sequence[str], separator: str) -> list[tuple[int, list[str]]]:
    """Return the rows that are not blank, each with the number of its last line."""
    if separator == SPACES:
        lines = [" ".join(line.split()) for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [(end, cells) for end, cells in rows if any(cells)]


def _separator(lines: Sequence[str]) -> str:
    def agreement(separator: str) -> float:
        widths = Counter(len(cells) for _, cells in _rows(lines[:200], separator))
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        return count / widths.total() if width > 1 else 0.0

    best = max(_SEPARATORS, key=agreement)
    if agreement(best) >= 0.5:
        return best
    return SPACES if agreement(SPACES) > 0.9 else ","


def _first_full_row(rows: Sequence[tuple[int, list[str]]], width: int) -> int:
    """Pass over titles: short rows, or rows that a spreadsheet has padded with empty cells."""
    full = [(i, cells) for i, (_, cells) in enumerate(rows) if len(cells) == width]
    used = [j for j in range(width) if any(cells[j] for _, cells in full)]
    for i, cells in full:
        filled = sum(bool(cells[j]) for j in used)
        is_data = cells[used[0]] and is_number(cells[used[0]])
        if is_data or all(cells[j] for j in used[1:]) or (filled > 2 and 2 * filled > len(used)):
            return _last_of_headers(full, i)
    return full[0][0]


def _last_of_headers(full: Sequence[tuple[int, list[str]]], start: int) -> int:
    """A title may have as many commas as the header under it; units under a header are refused later."""
    following = [(i, cells) for i, cells in full if i >= start][:2]
    if len(following) == 2:
        (_, upper), (lower_index, lower) = following
        is_prose = any(" " in cell for cell in upper) and all(cell.isidentifier() for cell in lower)
        below = [cells for i, cells in full if i > lower_index]
        if is_prose and below and any(map(is_number, below[0])):
            return lower_index
    return start


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _GROUPED.fullmatch(cell))


def _is_header(first: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """A first row is data if it has numbers wherever the rows below do."""
    if list(first) == [str(i) for i in range(len(first))] and len(first) > 2:  # pandas' default names
        return True
    numeric = [cell for i, cell in enumerate(first) if any(is_number(row[i]) for row in body[:20])]
    return not any(map(is_number, numeric)) or any(not is_number(c) and c.lower() not in GAPS for c in numeric)


def _commented_header(cells: Sequence[str], width: int) -> list[str]:
    """Return the names in a line such as `# x y z`, as `numpy.savetxt` writes it."""
    names = [name for name in (cells[0].lstrip("# "), *cells[1:]) if name]
    return names if is_comment(cells[0]) and len(names) == width else []


def _dtype(cells: Sequence[str]) -> str:
    """A column of mostly numbers is numeric, so that a stray word is an error and not a category."""
    distinct = Counter(cells)
    if distinct and all(cell.lower() in BOOLEANS for cell in distinct):
        return "bool"
    if 2 * sum(count for cell, count in distinct.items() if is_number(cell)) < len(cells):
        return "text"
    return "int64" if distinct and all(map(_INTEGER.fullmatch, distinct)) else "float64"


def _has_decimal_comma(numbers: Sequence[str], separator: str) -> bool:
    """Say yes only if a cell cannot be read otherwise; if not, reading stops at the first comma."""
    commas = [cell for cell in numbers if "," in cell and _COMMA_DECIMAL.fullmatch(cell)]
    if any("." in cell for cell in numbers):
        return False
    return bool(commas) and (separator == ";" or not all(map(_COMMA_OR_THOUSANDS.fullmatch, commas)))
