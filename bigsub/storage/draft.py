"""The next manifest of a store, as it is being made.

A store holds each row once. So a corrected label, an erasure and a batch that is set aside hold
for its earlier versions too: version v is the rows that had been added by then, as they are now.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from bigsub.ids import IdSet
from bigsub.storage.folder import new_id
from bigsub.storage.manifest import Change, Part, StoreManifest, now
from bigsub.storage.parts import Batch


@dataclass
class Draft:
    base: StoreManifest
    read: Callable[[str], Batch]
    #: Writes a part, and returns its id.
    write: Callable[[Batch], str]
    parts: list[Part] = field(init=False)
    change: Change = field(init=False)

    def __post_init__(self) -> None:
        self.parts = list(self.base.parts)
        self.change = Change(self.base.version + 1, now(), new_id(), IdSet())

    def append(self, part_id: str, rows: int) -> None:
        first = self.base.next_id + len(self.change.added)
        ids = IdSet.span(first, first + rows)
        self.parts.append(Part(part_id, ids))
        self._note("added", ids)

    def correct(self, part: Part, batch: Batch, changed: np.ndarray) -> None:
        """Give a part the labels and names of `batch`. A corrected row is no longer aside."""
        self._note("relabelled", IdSet.of(part.ids.array()[changed]))
        self.parts.remove(part)
        if part.aside:
            self._keep(part, batch, ~changed)
            self.append(self.write(batch[changed]), int(changed.sum()))
        else:
            self.parts.append(replace(part, id=self.write(batch)))

    def remove(self, part: Part, gone: np.ndarray) -> None:
        self._note("removed", IdSet.of(part.ids.array()[gone]))
        self.parts.remove(part)
        if not gone.all():
            self._keep(part, self.read(part.id), ~gone)

    def set_aside(self, part: Part, chosen: np.ndarray) -> None:
        self._note("set_aside", ids := IdSet.of(part.ids.array()[chosen]))
        self.parts.append(Part(self._taken(part, chosen), ids, aside=True))

    def restore(self, part: Part, chosen: np.ndarray) -> None:
        """Rows come back under new ids, so that every model takes them for new."""
        self.append(self._taken(part, chosen), int(chosen.sum()))

    def join(self, parts: list[Part]) -> None:
        batch = Batch.joining([self.read(part.id) for part in parts])
        self.parts = [part for part in self.parts if part not in parts]
        self.parts.append(Part(self.write(batch), IdSet.union(part.ids for part in parts)))

    def manifest(self) -> StoreManifest:
        change, history = self.change, self.base.history
        if change.added or change.relabelled or change.removed or change.set_aside:
            history = (*history, change)
        parts = tuple(sorted(self.parts, key=lambda part: part.ids.start))
        next_id = self.base.next_id + len(change.added)
        return replace(self.base, parts=parts, history=history, next_id=next_id)

    def _taken(self, part: Part, chosen: np.ndarray) -> str:
        self.parts.remove(part)
        if chosen.all():
            return part.id
        self._keep(part, batch := self.read(part.id), ~chosen)
        return self.write(batch[chosen])

    def _keep(self, part: Part, batch: Batch, kept: np.ndarray) -> None:
        if kept.any():
            ids = IdSet.of(part.ids.array()[kept])
            self.parts.append(Part(self.write(batch[kept]), ids, part.aside))

    def _note(self, kind: str, ids: IdSet) -> None:
        self.change = replace(self.change, **{kind: getattr(self.change, kind) | ids})
