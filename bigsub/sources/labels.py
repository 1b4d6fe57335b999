"""Who is in each image. Labels are always text."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bigsub.dataset import TEXT, UNLABELLED, as_labels
from bigsub.errors import InputError
from bigsub.places import Place, place
from bigsub.sources.cells import Sheet, plain, read_sheet
from bigsub.sources.names import AMBIGUOUS, NameIndex

LABEL_HEADINGS = (
    *("label", "labels", "person", "identity", "subject", "class", "target", "person id"),
    *("subject id", "class id", "class name", "category", "species"),
)
#: Tried in order on a file's name without its extension.
_FILENAME_RULES = (
    re.compile(r"(.+?)[_ ]+\(?\d+\)?"),  # AJ_Cook_0001, Ann (2)
    re.compile(r"([^\W_]*\d)[_.-].*"),  # yaleB11_P00A+000E-20, subject01.glasses
    re.compile(r"(.+)[.-]\d+"),  # mary-jane-01
)


@dataclass(frozen=True)
class Labelling:
    """`rule` is "folder", "filename", "none", an array's name or a file. None is the default."""

    rule: str | None = None
    pattern: str | None = None
    column: str | None = None

    def __post_init__(self) -> None:
        if self.pattern is None:
            return
        if self.rule not in (None, "filename"):
            raise InputError(f"Give --label-pattern or --labels {self.rule}, not both.")
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise InputError(f"--label-pattern is no regular expression: {error}.") from None

    @property
    def from_folders(self) -> bool:
        return self.pattern is None and self.rule in (None, "folder")

    def of_files(self, names: np.ndarray, top_folder: str) -> np.ndarray:
        if self.pattern is not None:
            labels = [_by_pattern(name, self.pattern) for name in names]
        elif self.from_folders:
            labels = [f"{top_folder}/{name}".split("/")[-2] for name in names]
        elif self.rule == "filename":
            labels = [label_in_filename(name) for name in names]
        elif self.rule == "none":
            labels = [UNLABELLED] * len(names)
        else:
            return _by_name(
                read_sheet(self._file("folder, filename, none"), spaced=True), names, self.column
            )
        return np.array(labels, TEXT)

    def of_rows(
        self, n_rows: int, arrays: str = "", names: Callable[[], np.ndarray] | None = None
    ) -> np.ndarray:
        """From a file with one label for each row. `arrays` lists what else could be meant."""
        path = self._file(f"none, an array beside the images (there is {arrays or 'nothing'})")
        if path.suffix.lower() == ".npy":
            return row_labels(_load_npy(path), n_rows, str(path))
        sheet = read_sheet(path)
        if sheet.width > 1 and names and np.isin(sheet.rows[-1].cells, known := names()).any():
            return _by_name(sheet, known, self.column)
        # Among labels such as "chair" and "person", only the count tells a heading from a label.
        is_headed = len(sheet.rows) != n_rows or plain(sheet.rows[0].cells[0]) in (
            "label",
            "labels",
        )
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

    def _file(self, choices: str) -> Place:
        path = place(str(self.rule))
        if not path.is_file():
            raise InputError(f"--labels takes {choices} or a file, and there is no {self.rule}.")
        return path


def label_in_cell(cell: str) -> str:
    """Programs write the class 3 as 3.0, or as 3.000000000000000000e+00."""
    is_float = re.fullmatch(r"-?(0|[1-9]\d{0,14})\.0|-?\d\.\d{10,}e[+-]\d\d", cell)
    return as_labels([float(cell)])[0] if is_float else UNLABELLED if cell == "?" else cell


def label_in_filename(name: str) -> str:
    filename = name.rpartition("/")[2]
    stem = filename.rpartition(".")[0] or filename
    return next((found[1] for rule in _FILENAME_RULES if (found := rule.fullmatch(stem))), stem)


def row_labels(values: np.ndarray, n_rows: int, where: str) -> np.ndarray:
    if values.size != n_rows or (values.ndim > 1 and n_rows not in values.shape):
        count = "x".join(map(str, values.shape))
        raise InputError(
            f"{where} holds {count} labels for {n_rows} images. It needs one for each, in order, "
            "under the heading 'label' if it has a heading."
        )
    return as_labels(values.ravel())


def _load_npy(path: Place) -> np.ndarray:
    try:
        with path.open("rb") as file:
            return np.load(file, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Save the labels as numbers or with astype(str)."
        ) from None


def _by_pattern(name: str, pattern: str) -> str:
    """The first group of a match in the file's name, or failing that in its path."""
    found = re.search(pattern, name.rpartition("/")[2]) or re.search(pattern, name)
    return (found[1 if found.re.groups else 0] or UNLABELLED) if found else UNLABELLED


def _by_name(sheet: Sheet, names: np.ndarray, column: str | None) -> np.ndarray:
    index = NameIndex(names)
    found = [np.array([index.find(cell) for cell in sheet.column(c)]) for c in range(sheet.width)]
    name_column = max(range(sheet.width), key=lambda c: len(np.unique(found[c][found[c] >= 0])))
    if sheet.width < 2 or not (found[name_column] >= 0).any():
        raise InputError(
            f"{sheet.path} needs a column of image names, such as {names[0] if len(names) else ''}"
            ", and a column of labels. "
            f"Its last row is: {' | '.join(sheet.rows[-1].cells[:6])}"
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


def _which_column(sheet: Sheet, column: str | None) -> InputError:
    problem = f"has no column {column}" if column else "has several columns"
    return InputError(
        f"{sheet.path} {problem}. Name the one that holds the labels with --label-column; "
        f"its first row is: {', '.join(sheet.rows[0].cells[:12])}."
    )
