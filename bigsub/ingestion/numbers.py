"""Numbers in a table's cells, with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from bigsub.data.sheets import Sheet
from bigsub.errors import InputError

MISSING = {"", "?", "na", "n/a", "nan", "null", "none", "#n/a", "-", "."}
_NUMBER = (
    r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+)(?:{mark}\d*)?|{mark}\d+)(?:e[+-]?\d+)?"
)
_WITH_POINT = re.compile(_NUMBER.format(mark=r"\.", group="[, ']"), re.IGNORECASE)
_WITH_COMMA = re.compile(_NUMBER.format(mark=",", group="[. ']"), re.IGNORECASE)
_SIGNS = str.maketrans({"−": "-", "’": "'"})


def is_number(cell: str) -> bool:
    cell = _plain(cell)
    return bool(_WITH_POINT.fullmatch(cell) or _WITH_COMMA.fullmatch(cell))


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def read_numbers(sheet: Sheet, columns: Sequence[int]) -> np.ndarray:
    """Those columns of every row, with NaN for a cell that holds no number."""
    cells = {row.cells[column] for row in sheet.rows for column in columns}
    point = {cell: _value(cell, _WITH_POINT, ",") for cell in cells}
    values = point
    if any("," in cell for cell in cells) or sheet.separator == ";":
        comma = {cell: _value(cell, _WITH_COMMA, ".") for cell in cells}
        values = comma if _has_decimal_commas(sheet, point, comma) else point
    numbers = np.empty((len(sheet.rows), len(columns)))
    for number, row in enumerate(sheet.rows):
        numbers[number] = [values[row.cells[column]] for column in columns]
    return numbers


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).translate(_SIGNS)


def _value(cell: str, form: re.Pattern[str], group: str) -> float:
    if not form.fullmatch(cell := _plain(cell)):
        return math.nan
    return float(re.sub(f"[{group} ']", "", cell).replace(",", "."))


def _has_decimal_commas(sheet: Sheet, point: dict[str, float], comma: dict[str, float]) -> bool:
    def first(cells: set[str]) -> str:
        found = ((row, cell) for row in sheet.rows for cell in row.cells if cell in cells)
        return next(f"{cell} on line {row.line}" for row, cell in found)

    differing = {cell for cell in point if is_number(cell) and point[cell] != comma[cell]}
    need_point = {cell for cell in differing if math.isnan(comma[cell])}
    need_comma = {cell for cell in differing if math.isnan(point[cell])}
    if need_point and need_comma:
        raise InputError(
            f"{sheet.path} has both {first(need_point)} and {first(need_comma)}. "
            "Use one decimal mark throughout."
        )
    if differing and not need_point and not need_comma:
        raise InputError(
            f"{sheet.path} has {first(differing)}, where the mark may stand for decimals or for "
            "thousands. Save it with commas between cells, and with plain decimal points."
        )
    return bool(need_comma)
