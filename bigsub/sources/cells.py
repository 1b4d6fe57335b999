"""Delimited text as people save it, read into rows of text cells."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bigsub import places
from bigsub.errors import InputError
from bigsub.places import Place

MAX_TEXT_BYTES = 256 << 20
SAMPLE_LINES = 100


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Sheet:
    """The rows that are not empty, all of one width, and without the titles above them."""

    path: Place
    rows: list[Row]
    separator: str

    @property
    def width(self) -> int:
        return len(self.rows[0].cells)

    def column(self, index: int) -> list[str]:
        return [row.cells[index] for row in self.rows]

    def below(self, row: int) -> "Sheet":
        return Sheet(self.path, self.rows[row + 1 :], self.separator)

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


def read_sheet(path: Place, *, spaced: bool = False) -> Sheet:
    """`spaced` lets blanks part the cells, if nothing else does."""
    import charset_normalizer

    if places.size(path) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than 256 MiB. Split it, or save it as an array.")
    # Only these: among all code pages, a few accented names are too little to choose by.
    encodings = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
    decoded = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=encodings, threshold=1
    ).best()
    if decoded is None or "\0" in str(decoded):
        raise InputError(f"{path} is not text. Save it as CSV, in UTF-8.")
    lines = io.StringIO(str(decoded).replace("\xa0", " "), newline=None).readlines()
    if lines and (declared := re.fullmatch(r"sep=(.)\n", lines[0], re.IGNORECASE)):
        lines[0], separator = "\n", declared[1]
    else:
        separator = _separator(
            [line for line in lines[: 10 * SAMPLE_LINES] if line.strip()], spaced
        )
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [
            Row(reader.line_num, [sys.intern(cell.strip()) for cell in cells]) for cells in reader
        ]
    except csv.Error as error:
        raise InputError(f"Line {reader.line_num} of {path} cannot be read: {error}.") from None
    rows = [row for row in rows if any(row.cells)]
    if not rows:
        raise InputError(f"{path} is empty.")
    return Sheet(path, _rectangular(path, rows), separator)


def _separator(lines: list[str], spaced: bool) -> str:
    import clevercsv

    # The end of the sample is clear of titles. A decimal comma is no separator.
    sample = [line[:2000] for line in lines[:SAMPLE_LINES][len(lines[:SAMPLE_LINES]) // 2 :]]
    for separator in "\t;":
        if sample and all(separator in re.sub('"[^"]*"', "", line).strip() for line in sample):
            return separator
    dialect = clevercsv.Detector().detect("".join(sample), delimiters=list(",;\t|"))
    return (dialect and dialect.delimiter) or (" " if spaced else "\t")


def _rectangular(path: Place, rows: Sequence[Row]) -> list[Row]:
    widths = Counter(len(row.cells) for row in rows)
    usual = max(widths, key=lambda width: (widths[width], width))
    top = next(number for number, row in enumerate(rows) if len(row.cells) >= usual)
    # A title is one cell, or a sentence with a comma in it.
    top = top if all(len(row.cells) <= max(usual // 2, 1) for row in rows[:top]) else 0
    for row in rows[top:]:
        if any(row.cells[usual:]):
            raise InputError(
                f"Line {row.line} of {path} has {len(row.cells)} cells, and most have {usual}. "
                "Put quotes around cells that contain the separator."
            )
    padded = [(row.line, row.cells + [""] * (usual - len(row.cells))) for row in rows[top:]]
    used = [column for column in range(usual) if any(cells[column] for _, cells in padded)]
    return [Row(line, [cells[column] for column in used]) for line, cells in padded]
