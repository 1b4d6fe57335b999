"""Must-links and cannot-links, from a table of two image names and a kind."""

import numpy as np

from bigsub.errors import InputError
from bigsub.notes import counted, note
from bigsub.places import Place
from bigsub.sources.cells import plain, read_sheet
from bigsub.sources.names import AMBIGUOUS, NameIndex

_KINDS = dict.fromkeys(["must", "mustlink", "ml", "same", "1", "true", "yes"], True)
_KINDS |= dict.fromkeys(
    ["cannot", "cannotlink", "cl", "different", "diff", "0", "false", "no"], False
)


def read_links(
    path: Place, names: np.ndarray, *, skip_unknown: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of positions in `names`, and whether each pair is of one person."""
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

    pairs: list[list[int]] = []
    same, skipped = [], []
    for number, row in enumerate(sheet.rows):
        pair, is_must = [found[end][number] for end in ends], kinds[kind][number]
        if is_must is None and max(pair) < 0 and not pairs:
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
            "that the store does not hold, perhaps a forgotten one. Those links are left out."
        )
    if not pairs:
        raise InputError(f"{path} names no pair of the data's images, such as {names[0]}.")
    return np.array(pairs), np.array(same)
