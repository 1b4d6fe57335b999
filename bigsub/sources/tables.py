"""A table of features, with or without a header, as rows and labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigsub.dataset import TEXT, UNLABELLED
from bigsub.errors import InputError
from bigsub.notes import counted
from bigsub.places import Place
from bigsub.sources.cells import Sheet, plain, read_sheet
from bigsub.sources.labels import LABEL_HEADINGS, Labelling
from bigsub.sources.numbers import is_missing, is_number, read_numbers

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".data", ".dat")
MOST_LINES_SHOWN = 20
_NAME_HEADINGS = ("name", "filename", "file", "image", "path")


@dataclass(frozen=True)
class Table:
    #: NaN where a cell holds no number.
    values: np.ndarray
    labels: np.ndarray | None
    names: np.ndarray | None
    #: What is wrong with each row that cannot be used, by its position.
    problems: dict[int, str]
    remarks: list[str]
    #: Of the features, if the table has a header.
    headings: tuple[str, ...]


@dataclass(frozen=True)
class _Columns:
    sheet: Sheet
    headings: list[str] | None

    def called(self, column: int) -> str:
        return f"column {self.headings[column] if self.headings else column + 1}"

    def headed(self, words: Sequence[str]) -> int | None:
        headings = [plain(heading) for heading in self.headings or ()]
        return next((headings.index(plain(w)) for w in words if plain(w) in headings), None)

    def find(self, given: str, option: str) -> int:
        """By its heading, or by its number from 1, or from -1 at the end."""
        width = self.sheet.width
        numbers = {str(n): n - (n > 0) for n in range(-width, width + 1) if n} | {
            "first": 0,
            "last": -1,
        }
        if (found := self.headed([given])) is not None and given not in numbers:
            return found
        if (number := numbers.get(given.strip().lower())) is not None:
            return number % width
        known = (
            f"Its headings are {', '.join(self.headings[:30])}"
            if self.headings
            else "It has no header"
        )
        raise InputError(
            f"{option} {given} is no column of {self.sheet.path}. {known}; "
            f"numbers run from 1 to {width}."
        )

    def is_text(self, column: int) -> bool:
        cells = [cell for cell in self.sheet.column(column)[:200] if not is_missing(cell)]
        return 2 * sum(map(is_number, cells)) < len(cells)


def read_table(path: Place, labelling: Labelling, drop: Sequence[str]) -> Table:
    columns = _below_header(read_sheet(path, spaced=True))
    sheet = columns.sheet
    remarks: list[str] = []
    dropped = {columns.find(one, "--drop") for given in drop for one in given.split(",")}
    name = columns.headed(_NAME_HEADINGS)
    name = name if name is not None and columns.is_text(name) and name not in dropped else None
    kept = [column for column in range(sheet.width) if column not in dropped]
    label = _label_column(columns, kept, name, labelling, remarks)
    kept = [column for column in kept if column not in (label, name)]
    if not kept:
        raise InputError(f"{path} has no column of numbers. Is it a file for --labels?")
    for column in filter(columns.is_text, kept):
        raise InputError(
            f"In {path}, {columns.called(column)} holds text, such as "
            f"{sheet.column(column)[0]!r}. Give it to --label-column or to --drop."
        )

    values, problems = read_numbers(sheet, kept), {}
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
        column = kept[int(np.argmin(np.isfinite(values[row])))]
        cell = repr(sheet.rows[row].cells[column]) if sheet.rows[row].cells[column] else "nothing"
        problems[row] = f"line {sheet.rows[row].line} has {cell} in {columns.called(column)}"
    first = values[:, 0]
    if len(first) > 20 and not (first % 1).any() and len(np.unique(first)) > 0.9 * len(first):
        remarks.append(
            f"In {path.name}, {columns.called(kept[0])} looks like an ID, and was kept as a "
            f"feature. To leave it out, ingest into a new store with --drop {kept[0] + 1}."
        )
    labels = None
    if label is not None and labelling.rule is None:
        cells = sheet.column(label)
        labels = np.array([UNLABELLED if cell == "?" else cell for cell in cells], TEXT)
    elif labelling.rule not in (None, "none"):
        labels = labelling.of_rows(len(values), "")
    names = None if name in (None, label) else np.array(sheet.column(name or 0), TEXT)
    headings = tuple(plain(columns.headings[column]) for column in kept) if columns.headings else ()
    return Table(values, labels, names, problems, remarks, headings)


def incomplete(path: Place, problems: dict[int, str]) -> InputError:
    shown = list(problems.values())[:MOST_LINES_SHOWN] + ["..."] * (
        len(problems) > MOST_LINES_SHOWN
    )
    return InputError(
        f"{path} has {counted(len(problems), 'row')} with a number missing: {'; '.join(shown)}. "
        "Nothing was added. Fill them in, or give --skip-bad."
    )


def _below_header(sheet: Sheet) -> _Columns:
    """Above the first row of numbers, the fullest row is the header, and all below it is data."""
    counts = [sum(map(is_number, row.cells)) for row in sheet.rows[:50]]
    start = next((row for row, count in enumerate(counts) if 2 * count > max(counts)), 0)
    # A data frame without column names numbers them.
    numbers = [cell for cell in sheet.rows[start].cells if is_number(cell)]
    if (
        len(numbers) > 2
        and numbers == list(map(str, range(len(numbers))))
        and len(counts) > start + 1
    ):
        return _Columns(sheet.below(start), sheet.rows[start].cells)
    filled = [sum(map(bool, row.cells)) for row in sheet.rows[:start]]
    if 2 * max(filled, default=0) <= sheet.width:
        first = next((row for row, count in enumerate(counts) if count), 0)
        return _Columns(sheet.below(first - 1), None)
    fullest = filled.index(max(filled))
    cells, heading = sheet.rows[fullest].cells, sheet.find(LABEL_HEADINGS)
    # A row of data with some bad cells must not pass for a header.
    if (counts[fullest] or "?" in cells) and not (heading and heading[0] == fullest):
        return _Columns(sheet.below(fullest - 1), None)
    return _Columns(sheet.below(fullest), cells)


def _label_column(
    columns: _Columns, kept: list[int], name: int | None, labelling: Labelling, remarks: list[str]
) -> int | None:
    if labelling.pattern or labelling.rule in ("folder", "filename"):
        raise InputError(
            f"The rows of {columns.sheet.path} have no file names. Give --label-column."
        )
    if labelling.column is not None and labelling.rule in (None, "none"):
        return columns.find(labelling.column, "--label-column")
    if (headed := columns.headed(LABEL_HEADINGS)) in kept:
        return headed
    if labelling.rule is not None:
        return None
    texts = [column for column in kept if columns.is_text(column)]
    if len(texts) == 1 or len(texts := [column for column in texts if column != name]) == 1:
        return texts[0]
    last = set(columns.sheet.column(kept[-1])) if kept else {""}
    if (
        not texts
        and all(map(str.isdigit, last))
        and 1 < len(last) <= len(columns.sheet.rows) ** 0.5
    ):
        remarks.append(
            f"The labels are from {columns.called(kept[-1])}, the last. "
            "If they are not there, give --label-column or --labels none."
        )
        return kept[-1]
    return None
