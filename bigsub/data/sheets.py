"""Delimited text as people save it, read into rows of text cells."""

import csv
import gzip
import io
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from bigsub.data.files import reading
from bigsub.errors import InputError
from bigsub.messages import note
from bigsub.storage.place import Place

MAX_TEXT_BYTES = 2 << 30
MOST_SHOWN = 40
SAMPLE_LINES = 100
_LONG_NUMBERS = re.compile(
    r"[\d.]+(?: +[\d.]+){63,}(?=[^ \d.\n])|(?<=[,;\t|\"])[\d.]+(?: +[\d.]+){63,}"
)
#: Only these: among all code pages, a few accented names are too little to choose by.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


# Not frozen, and with slots: a table of labels can have tens of millions.
@dataclass(slots=True)
class Row:
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """The rows that are not empty, all of one width, and without the titles above them."""

    path: Place
    rows: list[Row]
    separator: str
    #: Each column's number in the file, from 1. Empty columns are left out.
    numbers: list[int]

    @property
    def width(self) -> int:
        return len(self.rows[0].cells)

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows]

    def cells(self) -> Iterator[str]:
        return (cell for row in self.rows for cell in row.cells)

    def below(self, row: int) -> "Sheet":
        return replace(self, rows=self.rows[row + 1 :])

    def numbered(self, given: str) -> int | None:
        """The column that is "first", "last", or has a number from 1, or from -1 at the end."""
        columns = {str(number): column for column, number in enumerate(self.numbers)}
        columns |= {str(column - self.width): column for column in range(self.width)}
        return (columns | {"first": 0, "last": self.width - 1}).get(given.strip().lower())

    def find(self, words: Collection[str]) -> tuple[int, int] | None:
        """The row and column of a heading near the top that is one of `words`."""
        for number, row in enumerate(self.rows[:10]):
            for word in words:
                if plain(word) in (headings := [plain(cell) for cell in row.cells]):
                    return number, headings.index(plain(word))
        return None


def plain(heading: str) -> str:
    """A heading without the differences that do not matter."""
    return "".join(letter for letter in heading.casefold() if letter not in " _-#")


def shown(cells: Iterable[str], separator: str = ", ") -> str:
    """For a message. A cell can be very long."""
    return separator.join(c if len(c) <= MOST_SHOWN else f"{c[: MOST_SHOWN - 3]}..." for c in cells)


def as_text(content: bytes, name: object) -> str:
    import chardet

    encoding = chardet.detect(
        content, max_bytes=len(content) + 1, include_encodings=ENCODINGS, no_match_encoding=None
    )["encoding"]
    try:
        text = content.decode(encoding or "undefined")
    except UnicodeError:
        raise InputError(f"{name} is cut short, or is not text. Save it whole, in UTF-8.") from None
    if not str(encoding).lower().startswith(("ascii", "utf")):
        note(f"{name} was read as {encoding}. If its names come out wrong, save it in UTF-8.")
    return text


def read_sheet(path: Place, *, spaced: bool = False) -> Sheet:
    """`spaced` lets blanks part the cells, if nothing else does."""
    lines = io.StringIO(
        as_text(_content(path), path).replace("\xa0", " "), newline=None
    ).readlines()
    # A cell may hold a whole image.
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))
    if lines and (declared := re.fullmatch(r"sep=(.)\n", lines[0], re.IGNORECASE)):
        lines[0], separator = "\n", declared[1]
    else:
        separator = _separator(
            [line for line in lines[: 10 * SAMPLE_LINES] if line.strip()], spaced
        )
    if separator == " ":
        lines = [line.replace("\t", " ").removeprefix("# ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [
            Row(reader.line_num, [sys.intern(cell.strip()) for cell in cells]) for cells in reader
        ]
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} of {path} cannot be read: {error}.") from None
    lines.clear()
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise InputError(f"{path} is empty.")
    rows = _rectangular(path, rows)
    used = [c for c in range(len(rows[0].cells)) if any(row.cells[c] for row in rows)]
    if len(used) < len(rows[0].cells):
        rows = [Row(row.line, [row.cells[column] for column in used]) for row in rows]
    return Sheet(path, rows, separator, [column + 1 for column in used])


def _content(path: Place) -> bytes:
    is_packed = path.suffix.lower() == ".gz"
    if path.size() <= MAX_TEXT_BYTES:
        with reading(path), path.open() as file:
            content = (
                gzip.GzipFile(fileobj=file).read(MAX_TEXT_BYTES + 1) if is_packed else file.read()
            )
        if len(content) <= MAX_TEXT_BYTES:
            return content
    raise InputError(f"{path} is larger than 2 GiB. Split it, or save it as an array.")


def _separator(lines: list[str], spaced: bool) -> str:
    import clevercsv

    # The end of the sample is clear of titles. A decimal comma is no separator.
    sample = [
        _LONG_NUMBERS.sub("0", line)[:2000]
        for line in lines[:SAMPLE_LINES][len(lines[:SAMPLE_LINES]) // 2 :]
    ]
    for separator in "\t;":
        if sample and all(separator in re.sub('"[^"]*"', "", line).strip() for line in sample):
            return separator
    dialect = clevercsv.Detector().detect("".join(sample), delimiters=list(",;\t|"))
    return (dialect and dialect.delimiter) or (" " if spaced else "\t")


def _rectangular(path: Place, rows: Sequence[Row]) -> list[Row]:
    widths = Counter(len(row.cells) for row in rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    top = next(number for number, row in enumerate(rows) if len(row.cells) >= usual)
    if not all(_is_title(row.cells, usual) for row in rows[:top]):
        top = 0
    for row in rows[top:]:
        if any(row.cells[usual:]):
            title = " If the line is a title, delete it." * (row is rows[0])
            raise InputError(
                f"Line {row.line} of {path} has {len(row.cells)} cells, and most have {usual}. "
                f"Put quotes around cells that contain the separator.{title}"
            )
        if len(row.cells) != usual:
            row.cells = (row.cells + [""] * usual)[:usual]
    return list(rows[top:])


def _is_title(cells: list[str], usual: int) -> bool:
    """One cell, or a sentence with a comma in it."""
    has_words = any(letter.isalpha() for letter in cells[0])
    return len(cells) == 1 or (len(cells) <= usual // 2 and has_words)
