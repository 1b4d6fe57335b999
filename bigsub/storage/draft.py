"""The next manifest of a store, as it is being made.

A store holds each row once. So a corrected label, an erasure and a batch that is set aside hold
for its earlier versions too: version v is the rows that had been added by then, as they are now.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from bigsub.storage.ids import IdSet, new_id
from bigsub.storage.manifest import Change, Part, StoreManifest, now
from bigsub.storage.parts import Batch


@dataclass
class Draft:
    base: StoreManifest
    read: Callable[[str], Batch]
    #: Writes a part of one or more batches, and returns its id.
    write: Callable[..., str]
    parts: list[Part] = field(init=False)
    change: Change = field(init=False)
    _renamed: set[tuple[str, str]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.parts = list(self.base.parts)
        self.change = Change(self.base.version + 1, now(), new_id(), IdSet())

    def append(self, part_id: str, rows: int) -> None:
        first = self.base.next_id + len(self.change.added)
        ids = IdSet.span(first, first + rows)
        self.parts.append(Part(part_id, ids))
        self._note("added", ids)

    def correct(self, part: Part, batch: Batch, changed: np.ndarray) -> None:
        """Give a part the labels and names of `batch`. Live parts must be corrected first.

        A row that is aside comes back, unless its person is only being renamed.
        """
        self._note("relabelled", IdSet.of(part.ids.array()[changed]))
        self.parts.remove(part)
        pairs = list(zip(self.read(part.id).labels, batch.labels, strict=True))
        returns = changed & part.aside & [pair not in self._renamed for pair in pairs]
        if not part.aside:
            self._renamed.update(itertools.compress(pairs, changed))
        self._keep(part, batch, ~returns)
        if returns.any():
            self._bring_back(self.write(batch[returns]), part.ids.array()[returns])

    def respell(self, part: Part, batch: Batch, changed: np.ndarray) -> None:
        """Like `correct`, but what is aside stays there."""
        self._note("relabelled", IdSet.of(part.ids.array()[changed]))
        self.parts.remove(part)
        self._keep(part, batch, np.ones(len(batch), bool))

    def live_first(self) -> list[Part]:
        return sorted(self.parts, key=lambda part: part.aside)

    def remove(self, part: Part, gone: np.ndarray) -> None:
        self._note("removed", IdSet.of(part.ids.array()[gone]))
        self.parts.remove(part)
        if not gone.all():
            self._keep(part, self.read(part.id), ~gone)

    def set_aside(self, part: Part, chosen: np.ndarray) -> None:
        self._note("set_aside", ids := IdSet.of(part.ids.array()[chosen]))
        self.parts.append(Part(self._taken(part, chosen), ids, aside=True))

    def restore(self, part: Part, chosen: np.ndarray) -> None:
        self._bring_back(self._taken(part, chosen), part.ids.array()[chosen])

    def join(self, parts: list[Part]) -> None:
        joined = self.write(*(self.read(part.id) for part in parts))
        self.parts = [part for part in self.parts if part not in parts]
        self.parts.append(Part(joined, IdSet.union(part.ids for part in parts)))

    def manifest(self) -> StoreManifest:
        change, history = self.change, self.base.history
        if change.added or change.relabelled or change.removed or change.set_aside:
            history = (*history, change)
        parts = tuple(sorted(self.parts, key=lambda part: part.ids.start))
        next_id = self.base.next_id + len(change.added)
        return replace(self.base, parts=parts, history=history, next_id=next_id)

    def _bring_back(self, part_id: str, old_ids: np.ndarray) -> None:
        """Under new ids, so that every model takes them for new."""
        self.append(part_id, len(old_ids))
        ids, versions = self.parts[-1].ids.array(), self.base.first_versions(old_ids)
        for version in np.unique(versions).tolist():
            earlier = self.change.returned.get(version, IdSet())
            self.change.returned[version] = earlier | IdSet.of(ids[versions == version])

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
