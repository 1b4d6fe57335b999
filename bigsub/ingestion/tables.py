"""A table of features, with or without a header, as rows and labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigsub.data.arrays.array_data import LEAST_PIXELS
from bigsub.data.labels import LABEL_HEADINGS, PATH_RULES, Labelling, label_in_cell
from bigsub.data.sheets import Sheet, plain, shown
from bigsub.errors import InputError
from bigsub.ingestion.decoding import is_named_as_image
from bigsub.ingestion.numbers import is_missing, is_number, read_numbers
from bigsub.messages import counted
from bigsub.storage.place import Place
from bigsub.storage.text import TEXT, as_labels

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
    is_pictures: bool = False


@dataclass(frozen=True)
class _Columns:
    sheet: Sheet
    headings: list[str] | None

    def called(self, column: int) -> str:
        return f"column {(self.headings and self.headings[column]) or self.sheet.numbers[column]}"

    def headed(self, words: Sequence[str]) -> int | None:
        headings = [plain(heading) for heading in self.headings or ()]
        return next((headings.index(plain(w)) for w in words if plain(w) in headings), None)

    def find(self, given: str, option: str) -> int:
        number, headed = self.sheet.numbered(given), self.headed([given])
        if (found := headed if number is None else number) is not None:
            return found
        known = (
            f"Its headings are {shown(self.headings[:30])}" if self.headings else "It has no header"
        )
        raise InputError(
            f"{self.sheet.path} has no column {given}, which {option} names. {known}; "
            f"numbers run from 1 to {self.sheet.numbers[-1]}."
        )

    def is_text(self, column: int) -> bool:
        cells = [cell for cell in self.sheet.column(column)[:200] if not is_missing(cell)]
        return 2 * sum(map(is_number, cells)) < len(cells)


def read_table(
    whole: Sheet, labelling: Labelling, drop: Sequence[str], *, keep_gaps: bool
) -> Table:
    if (packed := _packed_column(whole)) is not None:
        return _unpacked(whole, packed, labelling)
    columns = _below_header(whole)
    sheet, path = columns.sheet, whole.path
    remarks: list[str] = []
    dropped = {columns.find(one, "`drop`") for given in drop for one in given.split(",")}
    if (
        columns.headings
        and not columns.headings[0]
        and sheet.column(0)[:3] in (list("012"), list("123"))
    ):
        # A data frame's row numbers.
        dropped.add(0)
    dropped |= {column for column in range(sheet.width) if not any(sheet.column(column))}
    last = sheet.rows[-1].cells if sheet.rows else ()
    files = (column for column, cell in enumerate(last) if is_named_as_image(cell))
    name = columns.headed(_NAME_HEADINGS)
    name = next(files, None) if name is None else name
    name = name if name is not None and columns.is_text(name) and name not in dropped else None
    kept = [column for column in range(sheet.width) if column not in dropped]
    label = _label_column(columns, kept, name, labelling, remarks)
    kept = [column for column in kept if column not in (label, name)]
    if not kept:
        raise InputError(f"{path} has no column of numbers. Is it a file for `labels`?")
    for column in filter(columns.is_text, kept):
        raise InputError(
            f"In {path}, {columns.called(column)} holds text, such as "
            f"{shown(sheet.column(column)[:1])!r}. Give it to `label_column` or to `drop`."
        )

    values, problems = read_numbers(sheet, kept), {}
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
        cells, lacking = sheet.rows[row].cells, np.compress(~np.isfinite(values[row]), kept)
        for column in [c for c in lacking if not (keep_gaps and is_missing(cells[c]))][:1]:
            cell = repr(shown([text])) if (text := cells[column]) else "nothing"
            problems[row] = f"line {sheet.rows[row].line} has {cell} in {columns.called(column)}"
    first = values[:, 0]
    if len(first) > 20 and not (first % 1).any() and len(np.unique(first)) > 0.9 * len(first):
        remarks.append(
            f"In {path.name}, {columns.called(kept[0])} looks like an ID, and was kept as a "
            f"feature. To leave it out, make a new store with `drop={sheet.numbers[kept[0]]}`."
        )
    labels = None
    if label is not None and labelling.rule is None:
        labels = np.array(list(map(label_in_cell, sheet.column(label))), TEXT)
    elif labelling.rule not in (None, "none") and not labelling.is_deferred:
        labels = labelling.of_rows(len(values))
    names = None if name in (None, label) else as_labels(np.array(sheet.column(name or 0), TEXT))
    headings = tuple(plain(columns.headings[column]) for column in kept) if columns.headings else ()
    return Table(values, labels, names, problems, remarks, headings)


def _packed_column(sheet: Sheet) -> int | None:
    """One whose cells each hold all the pixels of an image, parted by spaces."""
    words = (cell.strip("[]").split() for cell in sheet.rows[-1].cells)
    is_packed = (len(some) >= LEAST_PIXELS and all(map(is_number, some)) for some in words)
    return next((column for column, found in enumerate(is_packed) if found), None)


def _unpacked(whole: Sheet, packed: int, labelling: Labelling) -> Table:
    """The other columns are the labels, and remarks that are not read."""
    top = next(n for n, row in enumerate(whole.rows) if len(row.cells[packed].split()) > 8)
    sheet = whole.below(top - 1)
    columns = _Columns(sheet, whole.rows[top - 1].cells if top else None)
    others, remarks = [column for column in range(sheet.width) if column != packed], list[str]()
    name = columns.headed(_NAME_HEADINGS)
    label = _label_column(columns, others, name, labelling, remarks)
    label = others[0] if label is None and len(others) == 1 and name != others[0] else label
    width, problems = len(sheet.rows[-1].cells[packed].strip("[]").split()), {}
    values = np.full((len(sheet.rows), width), np.nan, np.float32)
    for number, row in enumerate(sheet.rows):
        try:
            values[number] = np.array(row.cells[packed].strip("[]").split(), float).reshape(width)
        except ValueError:
            problems[number] = (
                f"line {row.line} does not have {width} numbers in {columns.called(packed)}"
            )
    is_bytes = not problems and (values == values.clip(0, 255).round()).all()
    labels = None if label is None or labelling.rule else sheet.column(label)
    return Table(
        values.astype(np.uint8) if is_bytes else values,
        None if labels is None else np.array(list(map(label_in_cell, labels)), TEXT),
        None
        if name in (None, packed, label)
        else as_labels(np.array(sheet.column(name or 0), TEXT)),
        problems,
        remarks,
        (),
        is_pictures=True,
    )


def incomplete(path: Place, problems: dict[int, str]) -> InputError:
    listed = list(problems.values())[:MOST_LINES_SHOWN] + ["..."] * (
        len(problems) > MOST_LINES_SHOWN
    )
    return InputError(
        f"{path} has {counted(len(problems), 'row')} with a number missing: {'; '.join(listed)}. "
        "Nothing was added. Fill them in, or give `skip_bad`, or `keep_gaps` for empty cells."
    )


def _below_header(sheet: Sheet) -> _Columns:
    """Above the first row of numbers, the fullest row is the header, and all below it is data."""
    counts = [sum(map(is_number, row.cells)) for row in sheet.rows[:50]]
    start = next((row for row, count in enumerate(counts) if 2 * count > max(counts)), 0)
    if start + 1 < len(counts) and _is_header_of_numbers(sheet, start):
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


def _is_header_of_numbers(sheet: Sheet, row: int) -> bool:
    """As of wavelengths with a heading for the labels, or of a data frame's numbered columns."""
    cells, heading = sheet.rows[row].cells, sheet.find(LABEL_HEADINGS)
    if heading and heading[0] == row and sheet.column(heading[1]).count(cells[heading[1]]) == 1:
        return True
    numbers = [cell for cell in cells if is_number(cell)]
    is_count = numbers == list(map(str, range(len(numbers))))
    return is_count and len(numbers) > (2 if len(numbers) == sum(map(bool, cells)) else 5)


def _label_column(
    columns: _Columns, kept: list[int], name: int | None, labelling: Labelling, remarks: list[str]
) -> int | None:
    if labelling.pattern or labelling.rule in PATH_RULES:
        raise InputError(
            f"The rows of {columns.sheet.path} have no file names. Give `label_column`."
        )
    if labelling.column is not None and labelling.rule in (None, "none"):
        return columns.find(labelling.column, "`label_column`")
    if (headed := columns.headed(LABEL_HEADINGS)) in kept:
        return headed
    if labelling.rule is not None:
        return None
    texts = [column for column in kept if columns.is_text(column)]
    texts = [
        column for column in texts if not is_named_as_image(columns.sheet.rows[-1].cells[column])
    ]
    if len(texts) == 1 or len(texts := [column for column in texts if column != name]) == 1:
        return texts[0]
    cells = columns.sheet.column(kept[-1]) if kept and not texts else []
    last = {label_in_cell(cell).removeprefix("-") for cell in cells}
    if all(map(str.isdigit, last)) and len(set(cells)) > 1 and len(last) <= len(cells) ** 0.5:
        remarks.append(
            f"The labels are from {columns.called(kept[-1])}, the last. "
            "If they are not there, give `label_column` or `labels='none'`."
        )
        return kept[-1]
    return None
