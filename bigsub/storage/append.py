"""Adding images to a store: all of them in one version, or none.

Parts are staged as they fill, and checkpoints list them in the manifest, where readers ignore
them. The same job, run again after a kill, takes them over.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from bigsub.dataset import TEXT, UNLABELLED, ImageFormat
from bigsub.errors import ConflictError
from bigsub.ids import IdSet
from bigsub.storage.folder import Folder, new_id
from bigsub.storage.groups import Group
from bigsub.storage.log import Commit
from bigsub.storage.manifest import Change, Part, Staged, StoreManifest, now, part_key, store_log
from bigsub.storage.pacing import Pacer
from bigsub.storage.parts import (
    HASH,
    Batch,
    as_columns,
    as_hashes,
    open_part,
    read_part,
    write_part,
)

PART_BYTES = 64 << 20
PART_ROWS = 65536


class Index:
    """Finds hashes among those it was given."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._order = np.argsort(hashes, kind="stable")
        self._sorted = hashes[self._order]

    def find(self, hashes: np.ndarray) -> np.ndarray:
        """The first position of each, or -1."""
        if not len(self._sorted):
            return np.full(len(hashes), -1)
        at = np.searchsorted(self._sorted, hashes).clip(max=len(self._sorted) - 1)
        return np.where(self._sorted[at] == hashes, self._order[at], -1)

    def holds(self, hashes: np.ndarray) -> np.ndarray:
        return self.find(hashes) >= 0


@dataclass(frozen=True)
class Appended:
    added: int
    relabelled: int
    version: int


class Appender:
    """One attempt to add images. On ConflictError, `release` it and start another."""

    def __init__(
        self,
        folder: Folder,
        base: Commit[StoreManifest],
        stored: ImageFormat,
        job: str,
        *,
        salt: str | None = None,
    ) -> None:
        self.folder, self.format, self.job = folder, stored, job
        self._log, self._base = store_log(folder), base
        self._manifest = base.manifest or StoreManifest(salt or new_id())
        self._pacer = Pacer()
        self._discarded: set[str] = set()
        self._columns: dict[tuple[str, str], np.ndarray] = {}

        #: The parts that this job has staged, in order; and those that no manifest has listed.
        self._held = [part.id for part in self._manifest.staged if part.job == job]
        self._private: set[str] = set()
        self._buffer: list[Batch] = []
        self._offered_keys: list[np.ndarray] = [np.empty(0, HASH)]
        self._offered_labels: list[np.ndarray] = [np.empty(0, TEXT)]

        known = [*(part.id for part in self._current_parts()), *self._held]
        self._keys = self._hashes(known, "keys")
        self._by_key, self._by_stamp = Index(self._keys), Index(self._hashes(known, "stamps"))

    @property
    def salt(self) -> str:
        return self._manifest.salt

    @property
    def has_images(self) -> bool:
        return bool(self._manifest.history)

    def unseen(self, stamps: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Offer images by their stamps. Returns a mask of those that must be read."""
        at = self._by_stamp.find(stamps)
        self._offer(self._keys[at[at >= 0]], labels[at >= 0])
        return at < 0

    def add(self, batch: Batch) -> None:
        self._offer(batch.keys, batch.labels)
        new = ~self._by_key.holds(batch.keys)
        if new.any():
            self._buffer.append(batch if new.all() else batch[new])
        rows = sum(map(len, self._buffer))
        # Slow decoding is worth a checkpoint before a part is full.
        overdue = self._pacer.overdue and rows
        if overdue or rows >= PART_ROWS or rows * self.format.row_bytes >= PART_BYTES:
            self._flush()
            if self._pacer.due:
                with self._pacer.checkpoint():
                    self._checkpoint()

    def commit(self, *, relabel: bool) -> Appended:
        """Make one new version of all that was offered and is not in the store by now.

        With `relabel`, images that the store holds already take the labels offered.
        """
        self._flush()
        keys, labels = np.concatenate(self._offered_keys), np.concatenate(self._offered_labels)
        offered = Index(keys)
        while True:
            self._refresh()
            before = self._manifest
            after = self._with_new_version(offered, labels, relabel)
            staged = tuple(part for part in after.staged if part.id not in self._held)
            after = replace(after, staged=staged)
            if after == before or self._try(after, discard=self._held):
                self.release()
                if after.version == before.version:
                    return Appended(0, 0, after.version)
                change = after.history[-1]
                return Appended(len(change.added), len(change.relabelled), after.version)

    def release(self) -> None:
        """Delete the parts that no manifest has listed."""
        for part_id in self._private:
            self.folder.delete(part_key(part_id))
        self._private.clear()

    def abandon(self) -> None:
        """Leave nothing of this job in the store."""
        self.release()
        while True:
            self._base = self._log.head()
            manifest = self._base.manifest
            mine = [p.id for p in manifest.staged if p.id in self._held] if manifest else []
            if not manifest or not mine:
                return
            staged = tuple(part for part in manifest.staged if part.id not in mine)
            if self._try(replace(manifest, staged=staged), discard=mine):
                return

    def _offer(self, keys: np.ndarray, labels: np.ndarray) -> None:
        self._offered_keys.append(keys)
        self._offered_labels.append(labels)

    def _current_parts(self) -> tuple[Part, ...]:
        return self._manifest.parts_of(self._manifest.version)

    def _hashes(self, part_ids: Iterable[str], column: str) -> np.ndarray:
        found = [np.empty(0, HASH)]
        for part_id in part_ids:
            if (part_id, column) not in self._columns:
                hashes = as_hashes(open_part(self.folder, part_id)[column][:])
                self._columns[part_id, column] = hashes
            found.append(self._columns[part_id, column])
        return np.concatenate(found)

    def _write(self, batch: Batch) -> str:
        part_id = write_part(self.folder, batch)
        self._private.add(part_id)
        self._columns[part_id, "keys"] = batch.keys
        return part_id

    def _flush(self) -> None:
        if self._buffer:
            self._held.append(self._write(Batch.joining(self._buffer)))
            self._buffer = []

    def _checkpoint(self) -> None:
        while True:
            self._refresh()
            new = [Staged(part_id, self.job) for part_id in self._held if part_id in self._private]
            self._require(part.id for part in new)
            if self._try(replace(self._manifest, staged=(*self._manifest.staged, *new))):
                return

    def _refresh(self) -> None:
        """Catch up with other writers."""
        head = self._log.head()
        self._discarded |= self._log.discarded(self._base.number, head.number)
        self._base = head
        if manifest := head.manifest:
            stored = manifest.format or self.format
            if (
                manifest.salt != self.salt
                or replace(stored, resize=self.format.resize) != self.format
            ):
                raise ConflictError(f"Another process created {self.folder} first.")
            self._manifest = manifest

    def _require(self, part_ids: Iterable[str]) -> None:
        if any(part_key(part_id) in self._discarded for part_id in part_ids):
            raise ConflictError(f"Another process cleaned up {self.folder} during this ingest.")

    def _try(self, manifest: StoreManifest, discard: Iterable[str] = ()) -> bool:
        used = manifest.keys()
        # If the commit is interrupted, it may or may not have happened: these must then stay.
        listed = {part_id for part_id in self._private if part_key(part_id) in used}
        self._private -= listed
        try:
            doomed = {part_key(part_id) for part_id in discard} - used
            self._base = self._log.commit(self._base, manifest, doomed)
        except ConflictError:
            self._private |= listed
            return False
        self._manifest = manifest
        return True

    def _with_new_version(self, offered: Index, labels: np.ndarray, relabel: bool) -> StoreManifest:
        manifest, version = self._manifest, self._manifest.version + 1
        parts, relabelled = list(manifest.parts), IdSet()
        for part in self._current_parts() if relabel else ():
            at = offered.find(self._hashes([part.id], "keys"))
            if (at >= 0).any():
                old = open_part(self.folder, part.id)["labels"][:]
                new = np.where((at >= 0) & (labels[at] != UNLABELLED), labels[at], old)
                if (new != old).any():
                    rewritten = self._write(replace(read_part(self.folder, part.id), labels=new))
                    parts[parts.index(part)] = replace(part, until=version)
                    parts.append(Part(rewritten, part.ids, version))
                    relabelled |= IdSet.of(part.ids.array()[new != old])

        next_id = manifest.next_id
        for part_id, rows in self._new_parts(offered, labels):
            parts.append(Part(part_id, IdSet.span(next_id, next_id + rows), version))
            next_id += rows
        added = IdSet.span(manifest.next_id, next_id)
        if not added and not relabelled:
            return manifest
        history = (*manifest.history, Change(version, now(), new_id(), added, relabelled))
        return replace(
            manifest, format=self.format, next_id=next_id, parts=tuple(parts), history=history
        )

    def _new_parts(self, offered: Index, labels: np.ndarray) -> Iterable[tuple[str, int]]:
        """The held parts, less rows that are stored, erased, repeated or gone from the source."""
        keys = self._hashes(self._held, "keys")
        stored = Index(self._hashes((part.id for part in self._current_parts()), "keys"))
        erased = [Group(self.folder, f"erased/{g}")["hashes"][:] for g in self._manifest.erased]
        wanted = offered.holds(keys) & ~stored.holds(keys)
        wanted &= Index(keys).find(keys) == np.arange(len(keys))
        wanted &= ~np.isin(as_columns(keys)[:, 0], np.concatenate([np.empty(0, "<u8"), *erased]))
        start = 0
        for part_id in self._held:
            rows = slice(start, start + len(self._columns[part_id, "keys"]))
            start, keep = rows.stop, wanted[rows]
            if not keep.any():
                continue
            new_labels = labels[offered.find(keys[rows])]
            self._require([part_id])
            if not keep.all() or (open_part(self.folder, part_id)["labels"][:] != new_labels).any():
                batch = replace(read_part(self.folder, part_id), labels=new_labels)
                part_id = self._write(batch[keep])
            yield part_id, int(keep.sum())
