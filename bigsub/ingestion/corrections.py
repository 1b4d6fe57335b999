"""What an ingest learns about images that the store holds already: new labels, and new places."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bigsub.storage.draft import Draft
from bigsub.storage.parts import Batch, Index, contents_of, open_part
from bigsub.storage.place import Place
from bigsub.storage.text import UNLABELLED


@dataclass(frozen=True)
class Offered:
    """Every image that the sources hold now."""

    index: Index
    labels: np.ndarray


def take_labels(
    draft: Draft, folder: Place, offered: Offered, keys: Callable[[str], np.ndarray]
) -> None:
    for part in draft.live_first():
        at = offered.index.find(keys(part.id))
        if (at >= 0).any():
            old, given = open_part(folder, part.id)["labels"][:], offered.labels[at]
            new = np.where((at >= 0) & (given != UNLABELLED), given, old)
            if (new != old).any():
                draft.correct(part, replace(draft.read(part.id), labels=new), new != old)


def follow_moves(
    draft: Draft,
    folder: Place,
    offered: Offered,
    keys: Callable[[str], np.ndarray],
    new_parts: list[str],
) -> None:
    """An image that has gone from one folder, and is new in another under its name, has moved."""
    gone = {part.id: ~offered.index.holds(keys(part.id)) for part in draft.parts}
    contents = [contents_of(keys(name))[mask] for name, mask in gone.items()]
    held = Index(np.concatenate([keys(name) for name in gone]))
    arrivals: dict[tuple[int, str], Batch] = {}
    for name in new_parts:
        is_new = offered.index.holds(keys(name)) & ~held.holds(keys(name))
        rows = np.flatnonzero(is_new & np.isin(contents_of(keys(name)), np.concatenate(contents)))
        if len(rows):
            batch = draft.read(name)[rows]
            arrivals |= {_likeness(batch, row): batch[row : row + 1] for row in range(len(batch))}

    wanted = np.array([content for content, _ in arrivals], np.uint64)
    for part in draft.live_first():
        rows = np.flatnonzero(gone[part.id] & np.isin(contents_of(keys(part.id)), wanted))
        if not len(rows):
            continue
        batch, changed = draft.read(part.id), np.zeros(len(part.ids), bool)
        for row in rows.tolist():
            if moved := arrivals.pop(_likeness(batch, row), None):
                for column in ("names", "labels", "keys", "stamps"):
                    getattr(batch, column)[row] = getattr(moved, column)[0]
                changed[row] = True
        if changed.any():
            draft.correct(part, batch, changed)


def _likeness(batch: Batch, row: int) -> tuple[int, str]:
    return int(contents_of(batch.keys[row : row + 1])[0]), batch.names[row].rpartition("/")[2]
