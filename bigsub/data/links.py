"""Must-links and cannot-links, from a table of two image names and a kind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bigsub.data.names import AMBIGUOUS, NameIndex
from bigsub.data.sheets import Sheet, plain, read_sheet
from bigsub.errors import InputError
from bigsub.messages import counted, note
from bigsub.storage.place import Place

_WORDS = dict.fromkeys(["must", "mustlink", "ml", "same"], True)
_WORDS |= dict.fromkeys(["cannot", "cannotlink", "cl", "different", "diff"], False)
_FLAGS = dict.fromkeys(["1", "+1", "true", "yes"], True) | dict.fromkeys(
    ["0", "-1", "false", "no"], False
)
_HEADINGS = "kind", "type", "same", "is same", "link", "constraint", "relation", "match", "label"


def read_links(
    path: Place, names: np.ndarray, *, skip_unknown: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of positions in `names`, and whether each pair is of one person."""
    sheet, index = read_sheet(path, spaced=True), NameIndex(names)
    if sheet.width < 3:
        raise InputError(f"{path} needs three columns: an image, another, and must or cannot.")
    columns = [sheet.column(number) for number in range(sheet.width)]
    found = [[index.find(cell) for cell in column] for column in columns]
    kinds = [[_WORDS.get(plain(cell), _FLAGS.get(cell.lower())) for cell in c] for c in columns]
    kind = _kind_column(sheet, found, kinds)
    others = [column for column in range(sheet.width) if column != kind]
    ends = sorted(sorted(others, key=lambda c: -sum(at >= 0 for at in found[c]))[:2])

    pairs: list[list[int]] = []
    same, skipped = [], []
    for number, row in enumerate(sheet.rows):
        pair, is_must = [found[end][number] for end in ends], kinds[kind][number]
        is_heading = is_must is None or plain(row.cells[kind]) in _HEADINGS
        if is_heading and max(pair) < 0 and not pairs:
            continue
        where = f"Line {row.line} of {path}"
        if is_must is None:
            raise InputError(f"{where}: the kind is {row.cells[kind]!r}. Write must or cannot.")
        for end, position in zip(ends, pair, strict=True):
            if position == AMBIGUOUS:
                raise InputError(f"{where}: several images are called {row.cells[end]}.")
            if position < 0 and not skip_unknown:
                raise InputError(
                    f"{where}: the data has no image {row.cells[end]!r}. Its names are like "
                    f"{names[0]}."
                )
        if min(pair) < 0:
            skipped.append(row.line)
        else:
            pairs.append(pair)
            same.append(is_must)
    if skipped:
        note(
            f"{counted(len(skipped), 'line')} of {path}, first line {skipped[0]}, name an image "
            "that the store does not hold, perhaps a moved or forgotten one. They are left out."
        )
    if not pairs and not skipped:
        raise InputError(f"{path} names no pair of the data's images, such as {names[0]}.")
    return np.array(pairs, int).reshape(-1, 2), np.array(same, bool)


def _kind_column(sheet: Sheet, found: list[list[int]], kinds: list[list[bool | None]]) -> int:
    """It may stand anywhere, among other columns."""
    counts = [sum(kind is not None for kind in column) for column in kinds]
    fullest = [column for column, count in enumerate(counts) if count >= max(max(counts) - 1, 1)]
    heading = sheet.find(_HEADINGS)
    if heading and heading[1] in fullest and max(column[heading[0]] for column in found) < 0:
        return heading[1]
    worded = [column for column in fullest if plain(sheet.rows[-1].cells[column]) in _WORDS]
    if len(candidates := worded or fullest) > 1:
        raise InputError(
            f"Several columns of {sheet.path} could be the kind. Call the right one 'kind'."
        )
    return candidates[0] if candidates else sheet.width - 1


@dataclass(frozen=True)
class Links:
    #: (links, 2) row ids.
    pairs: np.ndarray
    is_must: np.ndarray
    #: A hash of the file that gave each link, or 0. A file that is given again replaces its links.
    origins: np.ndarray

    @classmethod
    def of(cls, must: Any = (), cannot: Any = (), origin: int = 0) -> Links:
        must, cannot = (np.asarray(pairs, np.int64).reshape(-1, 2) for pairs in (must, cannot))
        count = len(must) + len(cannot)
        origins = np.full(count, origin, np.uint64)
        return cls(np.vstack([must, cannot]), np.arange(count) < len(must), origins)

    def __getitem__(self, chosen: np.ndarray) -> Links:
        return Links(self.pairs[chosen], self.is_must[chosen], self.origins[chosen])

    def then(self, later: Links) -> Links:
        kept = self[~np.isin(self.origins, later.origins[later.origins != 0])]
        both = zip(vars(kept).values(), vars(later).values(), strict=True)
        joined = Links(*map(np.concatenate, both))
        return joined[np.argsort(joined.origins, kind="stable")]
