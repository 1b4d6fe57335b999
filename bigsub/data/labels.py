"""Who is in each image. Labels are always text."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bigsub.data.names import ABSENT, AMBIGUOUS, finder
from bigsub.data.sheets import Sheet, plain, read_sheet, shown
from bigsub.errors import InputError
from bigsub.messages import setting
from bigsub.storage.locations import place
from bigsub.storage.place import Place
from bigsub.storage.text import TEXT, UNLABELLED, as_labels, canonical

LABEL_HEADINGS = (
    *("label", "labels", "person", "identity", "subject", "class", "target", "person id"),
    *("subject id", "class id", "class name", "category", "species", "emotion", "person name"),
)
#: Those that take a label from a file's path.
PATH_RULES = ("folder", "parent", "filename")
RULES = (*PATH_RULES, "none")


@dataclass(frozen=True)
class Labelling:
    """`rule` is one of RULES, an array's name or a file. None is the default."""

    rule: str | None = None
    pattern: str | None = None
    column: str | None = None
    #: Whether the caller reads the file itself, once it knows all the sources.
    is_deferred: bool = False

    def __post_init__(self) -> None:
        if self.pattern is None:
            return
        if self.rule not in (None, "filename"):
            raise InputError(f"Give `label_pattern` or {setting('labels', self.rule)}, not both.")
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise InputError(
                f"`label_pattern` is not a valid regular expression: {error}."
            ) from None

    @property
    def from_folders(self) -> bool:
        return self.pattern is None and self.rule in (None, "folder")

    @property
    def is_file(self) -> bool:
        return self.rule not in (None, *RULES) and place(str(self.rule)).is_file()

    def of_rows(self, n_rows: int, names: Callable[[], np.ndarray] | None = None) -> np.ndarray:
        """From a file with one label for each row."""
        path = self.file("none")
        if path.suffix.lower() == ".npy":
            return row_labels(_load_npy(path), n_rows, str(path))
        sheet = read_sheet(path)
        if sheet.width > 1 and names and not set(known := names()).isdisjoint(sheet.cells()):
            return labels_by_name(sheet, known, self.column)
        # Among labels such as "chair" and "person", only the count tells a heading from a label.
        first = plain(sheet.rows[0].cells[0])
        is_headed = len(sheet.rows) != n_rows or first in ("label", "labels")
        heading = sheet.find([self.column] if self.column else LABEL_HEADINGS)
        if heading and (is_headed or self.column or sheet.width > 1):
            labels = sheet.below(heading[0]).column(heading[1])
        elif self.column and (number := sheet.numbered(self.column)) is not None:
            labels = sheet.column(number)
        elif self.column or sheet.width > 1:
            raise _which_column(sheet, self.column)
        else:
            labels = sheet.column(0)
        return row_labels(np.array(list(map(label_in_cell, labels)), TEXT), n_rows, str(path))

    def file(self, choices: str) -> Place:
        path = place(str(self.rule))
        if not path.is_file():
            raise InputError(f"`labels` takes {choices} or a file, and there is no {self.rule}.")
        return path


def label_in_cell(cell: str) -> str:
    """Programs write the class 3 as 3.0, or as 3.000000000000000000e+00."""
    is_float = re.fullmatch(r"-?(0|[1-9]\d{0,14})\.0|-?\d\.\d{10,}e[+-]\d\d", cell)
    return (
        as_labels([float(cell)])[0] if is_float else UNLABELLED if cell == "?" else canonical(cell)
    )


def row_labels(values: np.ndarray, n_rows: int, where: str) -> np.ndarray:
    if values.ndim == 2 and values.dtype.kind in "biuf" and values.size > n_rows in values.shape:
        # One-hot labels. A row of zeros has none.
        marks = values if len(values) == n_rows else values.T
        if ((marks == 0) | (marks == 1)).all() and (marks.sum(axis=1) <= 1).all():
            return np.where(marks.any(axis=1), as_labels(marks.argmax(axis=1)), UNLABELLED)
    if values.size != n_rows or (values.ndim > 1 and n_rows not in values.shape):
        count = "x".join(map(str, values.shape))
        raise InputError(
            f"{where} holds {count} labels for {n_rows} images. It needs one for each, in order, "
            "under the heading 'label' if it has a heading."
        )
    return as_labels(values.ravel())


def _load_npy(path: Place) -> np.ndarray:
    try:
        with path.open() as file:
            return np.load(file, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Save the labels as numbers or with astype(str)."
        ) from None


def labels_by_name(
    sheet: Sheet, names: np.ndarray, column: str | None, top: str = ""
) -> np.ndarray:
    index = finder(names, top, sheet.cells())
    columns = range(sheet.width)
    found = [index.exactly(sheet.column(column)) for column in columns]
    if max(map(_n_found, found)) < len(names):
        found = [np.array(list(map(index.find, sheet.column(column)))) for column in columns]
    name_column = int(np.argmax(list(map(_n_found, found))))
    if sheet.width < 2 or (found[name_column] == ABSENT).all():
        raise InputError(
            f"{sheet.path} needs a column of image names, such as {names[0] if len(names) else ''}"
            ", and a column of labels. "
            f"Its last row is: {shown(sheet.rows[-1].cells[:6], ' | ')}"
        )
    if sheet.width == 2 and not column:
        label_column = 1 - name_column
    elif heading := sheet.find([column] if column else LABEL_HEADINGS):
        label_column = heading[1]
    elif column and (number := sheet.numbered(column)) is not None:
        label_column = number
    else:
        raise _which_column(sheet, column)

    labels = np.full(len(names), UNLABELLED, TEXT)
    for row, position in zip(sheet.rows, found[name_column], strict=True):
        name, label = row.cells[name_column], label_in_cell(row.cells[label_column])
        if position == AMBIGUOUS:
            raise InputError(
                f"Line {row.line} of {sheet.path}: several images are called {name}. "
                "Give its folder too."
            )
        if position >= 0 and label:
            if labels[position] not in (UNLABELLED, label):
                raise InputError(
                    f"Line {row.line} of {sheet.path} calls {name} {label}, and an earlier line "
                    f"calls it {labels[position]}. Keep one of them."
                )
            labels[position] = label
    return labels


def _n_found(positions: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(positions[positions != ABSENT] - AMBIGUOUS)))


def _which_column(sheet: Sheet, column: str | None) -> InputError:
    problem = f"has no column {column}" if column else "has several columns"
    return InputError(
        f"{sheet.path} {problem}. Name the one that holds the labels with `label_column`; "
        f"its first row is: {shown(sheet.rows[0].cells[:12])}."
    )
