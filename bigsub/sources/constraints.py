"""Must-links and cannot-links, from a table of two image names and a kind."""

import numpy as np

from bigsub.errors import InputError
from bigsub.places import Place
from bigsub.sources.cells import plain, read_sheet
from bigsub.sources.names import AMBIGUOUS, NameIndex

_KINDS = dict.fromkeys(["must", "mustlink", "ml", "same", "1", "true", "yes"], True)
_KINDS |= dict.fromkeys(
    ["cannot", "cannotlink", "cl", "different", "diff", "0", "false", "no"], False
)


def read_constraints(path: Place, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The must-links and the cannot-links, as pairs of positions in `names`."""
    sheet, index = read_sheet(path), NameIndex(names)
    if sheet.width < 3:
        raise InputError(f"{path} needs three columns: an image, another, and must or cannot.")
    columns = [sheet.column(number) for number in range(sheet.width)]
    found = [[index.find(cell) for cell in column] for column in columns]
    kinds = [[_KINDS.get(plain(cell)) for cell in column] for column in columns]
    # The kind may stand first or last, and other columns may stand beside these.
    kind = max(reversed(range(sheet.width)), key=lambda c: len(sheet.rows) - kinds[c].count(None))
    others = [column for column in range(sheet.width) if column != kind]
    ends = sorted(sorted(others, key=lambda c: -sum(at >= 0 for at in found[c]))[:2])

    links: dict[bool, list[list[int]]] = {True: [], False: []}
    for number, row in enumerate(sheet.rows):
        pair, is_must = [found[end][number] for end in ends], kinds[kind][number]
        if is_must is None and max(pair) < 0 and not any(links.values()):
            continue
        where = f"Line {row.line} of {path}"
        if is_must is None:
            raise InputError(f"{where}: the kind is {row.cells[kind]!r}. Write must or cannot.")
        for end, position in zip(ends, pair, strict=True):
            if position == AMBIGUOUS:
                raise InputError(f"{where}: several images are called {row.cells[end]}.")
            if position < 0:
                raise InputError(
                    f"{where}: the data has no image {row.cells[end]!r}. Its names are like "
                    f"{names[0]}. If that image was forgotten, remove the line."
                )
        links[is_must].append(pair)
    if not any(links.values()):
        raise InputError(f"{path} names no pair of the data's images, such as {names[0]}.")
    return np.array(links[True], int), np.array(links[False], int)
