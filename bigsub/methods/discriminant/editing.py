"""Taking rows out of their sets, and putting others in their place, in memory."""

from dataclasses import replace

import numpy as np

from bigsub.errors import InputError
from bigsub.linalg.eigenspace import absorb
from bigsub.methods.discriminant.partitions import OpenPages, Page
from bigsub.methods.discriminant.sets import subtracted
from bigsub.methods.discriminant.settings import IcdcaSettings
from bigsub.methods.discriminant.state import ABSENT, SetState
from bigsub.storage.image_format import pixel_digests
from bigsub.storage.text import UNLABELLED


def find_rows(state: SetState, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The position of each of these rows among those absorbed. No two get the same."""
    said, digests = state.supervision, pixel_digests(rows)
    sets = said.sets()
    set_of_label = dict(zip(said.classes[said.labels], sets.tolist(), strict=True))
    copies: dict[int, list[int]] = {}
    for position in np.flatnonzero(np.isin(state.digests, digests)).tolist():
        copies.setdefault(int(state.digests[position]), []).append(position)
    found = []
    for number, (label, digest) in enumerate(zip(labels, digests.tolist(), strict=True)):
        same = copies.get(digest, [])
        held = [at for at in same if label == UNLABELLED or sets[at] == set_of_label.get(label)]
        if not held:
            which = "labelled or linked rows" if label == UNLABELLED else f"rows of class {label}"
            raise InputError(
                f"Row {number} of X is not among the {which} that the model holds. Give each row "
                "as it was added. The model is as it was."
            )
        found.append(held[-1])
        same.remove(held[-1])
    return np.array(found)


def replaced(
    settings: IcdcaSettings,
    state: SetState,
    positions: np.ndarray,
    old: np.ndarray,
    new: np.ndarray | None,
) -> SetState:
    """With the rows `old`, which stand at `positions`, changed to `new` or removed."""
    slots, within = state.slots[positions], state.within
    opened = OpenPages.of(slots, state.pages_of(slots), None, state.width)
    digests, totals, weights = state.digests.copy(), state.totals.copy(), state.weights.copy()
    digests[positions] = ABSENT if new is None else pixel_digests(new)
    np.subtract.at(totals, slots // state.layout.partition, old)
    if new is not None:
        np.add.at(totals, slots // state.layout.partition, new)
        added = opened.sets.add(new, opened.places, np.ones(len(new))) / state.column_units
        # With room for both for a moment, so that a move cuts nothing off.
        roomy = replace(state.summarizer(settings).recipe, keep=len(within.basis) + len(new))
        within = absorb(within, added, roomy)
    within = subtracted(within, opened.sets.remove(old, opened.places) / state.column_units)
    weights[opened.slots] = opened.sets.weights
    pages = {number: Page(means) for number, means in opened.pages(np.float64).items()}
    return replace(
        state.with_pages(pages), digests=digests, totals=totals, weights=weights, within=within
    )
