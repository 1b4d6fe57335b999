"""How much each row counts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.labels import Labelling
from bigsub.data.opening import OpenArray, Opened, open_data
from bigsub.data.sheets import plain, read_sheet, shown
from bigsub.data.views import Verbatim
from bigsub.errors import InputError
from bigsub.storage.ids import IdSet
from bigsub.storage.locations import place
from bigsub.storage.text import TEXT, UNLABELLED

HEADINGS = "weight", "weights", "sample weight"


@dataclass(frozen=True)
class Weights:
    ids: IdSet
    values: np.ndarray

    @property
    def counted(self) -> IdSet:
        return IdSet.of(self.ids.array()[self.values > 0])

    def of(self, ids: IdSet) -> np.ndarray:
        """Rows that it does not know have the weight 1."""
        values, known = np.ones(len(ids)), ids & self.ids
        values[ids.positions(known).array()] = self.values[self.ids.positions(known).array()]
        return values


NO_WEIGHTS = Weights(IdSet(), np.empty(0))


@dataclass(frozen=True)
class Weighted(Verbatim):
    weight_values: np.ndarray

    @classmethod
    def of(cls, data: Dataset, weights: Any, name: str = "`sample_weight`") -> Weighted:
        try:
            values = np.array(weights, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"{name} must be numbers.") from None
        values = np.full(len(data), values) if values.ndim == 0 else values
        if values.shape != (len(data),):
            raise InputError(f"{name} has the shape {values.shape}, for {len(data):,} rows.")
        for row in np.flatnonzero(~((values >= 0) & (values < np.inf)))[:1]:
            raise InputError(f"{name} has {values[row]} for row {row}. Weights must be 0 or more.")
        if (most := values.max(initial=0)) and not 1e-100 < most < 1e100:
            raise InputError(f"The largest weight in {name} is {most:g}. Scale them nearer to 1.")
        return cls(data, data.format, data.ids, values)

    def select(self, ids: IdSet) -> Weighted:
        values = self.weight_values[self.ids.positions(ids).array()]
        return replace(self, inner=self.inner.select(ids), ids=ids, weight_values=values)

    def weights(self) -> np.ndarray:
        return self.weight_values


def with_weights(opened: Opened, source: str) -> Dataset:
    """`source` is a file, or the name of an array or column beside the rows. Both are as labels."""
    rows = opened.whole if isinstance(opened, OpenArray) else opened.store.rows
    # Forgetting an image does not move the others' lines.
    count = len(rows) if opened.store is None else opened.store.manifest.next_id

    def names() -> np.ndarray:
        found = np.array([f"/{number}" for number in range(count)], TEXT)
        found[rows.ids.array()] = rows.names()
        return found

    if plain(source) in rows.format.headings:
        raise InputError(f"The column {source} is one of the features. Give the weights as a file.")
    try:
        if (path := place(source)).is_file():
            sheet = None if path.suffix.lower() == ".npy" else read_sheet(path)
            heading = sheet and sheet.find(HEADINGS)
            column = sheet.rows[heading[0]].cells[heading[1]] if sheet and heading else None
            cells = Labelling(source, column=column).of_rows(count, names)
        elif isinstance(opened, OpenArray):
            cells = open_data(replace(opened.given, labels=source, rows=None)).rows.labels()
        else:
            raise InputError(f"There is no {source}.")
    except InputError as error:
        reason = str(error).replace("`label_column`", "the heading 'weight'")
        raise InputError(
            f"The weights cannot be read. {reason.replace('label', 'weight')}"
        ) from None
    cells = cells[opened.rows.ids.array()]
    for row in np.flatnonzero(cells == UNLABELLED)[:1]:
        raise InputError(f"{source} has no weight for {opened.rows.names()[row]}.")
    return Weighted.of(opened.rows, [_number(cell, source) for cell in cells.tolist()], source)


def _number(cell: str, source: str) -> float:
    try:
        if len(cell.partition(",")[2]) != 3 or cell.startswith("0"):
            return float(cell.replace(",", "."))
    except ValueError:
        pass
    raise InputError(f"{source} has the weight {shown([cell])}, which is not a plain number.")
