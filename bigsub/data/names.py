"""Finding the image that a line of a user's file speaks of."""

from collections.abc import Iterable
from functools import cached_property
from itertools import repeat

import numpy as np

from bigsub.storage.text import canonical

ABSENT, AMBIGUOUS = -1, -2


class NameIndex:
    """Finds images by their path, by a longer or shorter form of it, or without the extension."""

    def __init__(self, names: Iterable[str]) -> None:
        self._whole: dict[str, int] = {}
        for position, name in enumerate(names):
            _enter(self._whole, _normal(name), position)

    @cached_property
    def _loose(self) -> dict[str, int]:
        loose: dict[str, int] = {}
        for name, position in self._whole.items():
            for tail in tails(name.casefold()):
                stem, _, ending = tail.rpartition(".")
                is_ending = ending and "/" not in ending and stem.rpartition("/")[2]
                _enter(loose, tail, position)
                _enter(loose, stem if is_ending else tail, position)
        return loose

    def exactly(self, names: list[str]) -> np.ndarray:
        """As `find` for each, but far quicker, and only if it is spelled as the image's own is."""
        return np.fromiter(map(self._whole.get, names, repeat(ABSENT)), np.int64, len(names))

    def find(self, name: str) -> int:
        """The image's position, or ABSENT, or AMBIGUOUS."""
        name = _normal(name)
        for tail in tails(name):
            if tail in self._whole:
                return self._whole[tail]
        return self._loose.get(name.casefold(), ABSENT)


def _normal(name: str) -> str:
    return canonical(name).replace("\\", "/").removeprefix("./")


def tails(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _enter(index: dict[str, int], key: str, position: int) -> None:
    index[key] = position if index.get(key, position) == position else AMBIGUOUS


def finder(names: np.ndarray, top: str, cells: Iterable[str]) -> NameIndex:
    """For a table's cells. If they name the source's own folder, `top`, they must all do so."""
    prefix = f"/{canonical(top)}/"
    if top and (prefixed := [cell for cell in cells if prefix in f"/{_normal(cell)}"]):
        in_full = NameIndex(f"{top}/{name}" for name in names)
        if any(in_full.find(cell) >= 0 for cell in prefixed):
            return in_full
    return NameIndex(names)
