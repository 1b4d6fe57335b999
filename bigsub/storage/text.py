"""Names and labels, in the one spelling in which they are stored."""

import sys
import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np

#: Arrays of text hold Python strings: NumPy 2.4 can crash when it sorts its own string type.
TEXT = np.dtype(object)
#: The label of a row that has none.
UNLABELLED = ""


def canonical(text: str) -> str:
    """One spelling for a name or a label, whichever system wrote it.

    macOS parts accents from their letters. Many programs put UTF-8 names into a zip without saying
    so, and they are then read as CP437; no name that really is CP437 is also valid UTF-8.
    """
    if text.isascii():
        return text
    with suppress(UnicodeError):
        text = text.encode("cp437").decode()
    return unicodedata.normalize("NFC", text)


def as_labels(values: Any) -> np.ndarray:
    """Labels as text. Whole floats, as MATLAB keeps them, lose their ".0".

    None, NaN, NA and what is masked are no label.
    """
    values = np.asanyarray(values)
    if type(values) is np.ndarray and values.dtype.kind in "biuf" and len(values) > 16:
        distinct, places = np.unique(values, return_inverse=True)
        return as_labels(distinct.astype(object))[places]
    # Equal labels share one string, which matters with a million rows.
    return np.array([sys.intern(_as_label(value)) for value in values.tolist()], TEXT)


def numbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in order, and the position of each label among them."""
    distinct = sorted(set(labels))
    numbers = {label: number for number, label in enumerate(distinct)}
    return np.array(distinct, TEXT), np.fromiter(map(numbers.get, labels), np.int64, len(labels))


def _as_label(value: Any) -> str:
    # pandas' NA is neither equal to itself nor unequal.
    if value is None or not isinstance(same := value == value, bool | np.bool_) or not same:
        return UNLABELLED
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return canonical(str(int(value) if isinstance(value, float) and value.is_integer() else value))
