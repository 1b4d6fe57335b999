"""Adding images to a store: all of them in one version, or none.

Parts are staged as they fill, and checkpoints list them in the manifest, where readers ignore
them. The same job, run again after a kill, takes them over.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigsub.data.store import Store
from bigsub.errors import ConflictError
from bigsub.ingestion.corrections import Offered, follow_moves, take_labels
from bigsub.storage.draft import Draft
from bigsub.storage.erased import Tombstones
from bigsub.storage.ids import new_id
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.interrupts import deferred
from bigsub.storage.log import Commit
from bigsub.storage.manifest import NO_IDS, Staged, StoreManifest, part_key, store_log
from bigsub.storage.pacing import Pacer
from bigsub.storage.parts import (
    HASH,
    Batch,
    Index,
    as_hashes,
    open_part,
    part_rows,
    read_part,
    write_part,
)
from bigsub.storage.permit import Permit
from bigsub.storage.place import Place
from bigsub.storage.text import TEXT


@dataclass(frozen=True)
class Appended:
    added: int
    relabelled: int
    #: Images that stayed out because they have been forgotten.
    barred: int
    version: int


class Appender:
    """One attempt to add images. On ConflictError, `release` it and start another."""

    def __init__(
        self,
        folder: Place,
        base: Commit[StoreManifest],
        stored: ImageFormat,
        job: str,
        *,
        origin: Store | None = None,
        readmit: bool = False,
    ) -> None:
        """`origin` holds the images that are to be copied, if they come from a store."""
        self.folder, self.format, self.job = folder, stored, job
        self._log, self._base = store_log(folder), base
        self._manifest = base.manifest or _first_manifest(folder, origin)
        self._origin = origin
        self._pacer, self._readmit = Pacer(), readmit
        self._met_rival = False
        self._barred = self._barred_late = 0
        self._discarded: set[str] = set()
        self._columns: dict[tuple[str, str], np.ndarray] = {}

        #: The parts that this job has staged, in order; and those that no manifest has listed.
        self._held = [part.id for part in self._manifest.staged if part.job == job]
        self._private: set[str] = set()
        self._buffer: list[Batch] = []
        self._permit: Permit | None = None
        #: The parts that workers have written and delivered.
        self._adopted: set[str] = set()
        #: Whether the latest images were all new. Only the coordinator can tell which are.
        self._expects_new = not self._manifest.parts
        self._offered_keys: list[np.ndarray] = [np.empty(0, HASH)]
        self._offered_labels: list[np.ndarray] = [np.empty(0, TEXT)]

        self.tombstones = self._erased()
        known = [*(part.id for part in self._manifest.parts), *self._held]
        self._barred_stamps = Index(self.tombstones.stamps)
        self._keys = self._hashes(known, "keys")
        self._by_key, self._by_stamp = Index(self._keys), Index(self._hashes(known, "stamps"))

    @property
    def salt(self) -> str:
        return self._manifest.salt

    @property
    def has_images(self) -> bool:
        return bool(self._manifest.history)

    @property
    def overtaken(self) -> bool:
        """Whether another writer has committed since this one began."""
        return self._met_rival or self._log.has_moved(self._base)

    def unseen(self, stamps: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Offer images by their stamps. Returns a mask of those that must be read."""
        at = self._by_stamp.find(stamps)
        self._offer(self._keys[at[at >= 0]], labels[at >= 0])
        barred = (at < 0) & self._barred_stamps.holds(stamps)
        self._barred += int(barred.sum())
        return (at < 0) & ~barred

    def permit(self) -> Permit | None:
        """For a worker to write its images itself, if they are likely to be new."""
        if self._expects_new and not self._permit:
            self._permit = Permit.issue(self.folder / "parts")
        return self._permit if self._expects_new else None

    def add(self, batch: Batch, part_id: str | None = None) -> None:
        """A worker may have written the batch as a part already."""
        self._offer(batch.keys, batch.labels)
        new = ~self._by_key.holds(batch.keys)
        self._expects_new = bool(new.all())
        # A forgotten image whose file was touched must not reach the disk, even for a moment.
        barred = new & self.tombstones.bar(batch.keys)
        self._barred += int(barred.sum())
        new &= ~barred
        if part_id:
            self._flush()
            self._held.append(self._own(part_id, batch.keys))
            self._adopted.add(part_id)
        elif new.any():
            self._buffer.append(batch if new.all() else batch[new])
        rows = sum(map(len, self._buffer))
        # Slow decoding is worth a checkpoint before a part is full.
        overdue = self._pacer.overdue and rows
        if part_id or overdue or rows >= part_rows(self.format.row_bytes):
            self._flush()
            if self._pacer.due:
                with self._pacer.checkpoint():
                    self.checkpoint()

    def checkpoint(self) -> None:
        """List all that has been read so far in the manifest."""
        self._flush()
        while self._private:
            self._refresh()
            new = [Staged(part_id, self.job) for part_id in self._held if part_id in self._private]
            self._require(part.id for part in new)
            if not new or self._try(replace(self._manifest, staged=(*self._manifest.staged, *new))):
                return

    def commit(
        self, *, relabel: bool, same_sources: bool = False, is_enrolment: bool = False
    ) -> Appended:
        """Make one new version of all that was offered and is not in the store by now.

        With `relabel`, images that the store holds already take the labels offered. Images follow
        their files to other folders if the sources are known to be the store's own.
        """
        self._flush()
        keys, labels = np.concatenate(self._offered_keys), np.concatenate(self._offered_labels)
        offered = Offered(Index(keys), labels)
        while True:
            self._refresh()
            self._require(self._held)
            draft = Draft(self._manifest, partial(read_part, self.folder), self._write)
            draft.change = replace(draft.change, is_enrolment=is_enrolment)
            stored = self._hashes((part.id for part in draft.parts), "keys")
            if relabel:
                take_labels(draft, self.folder, offered, self._keys_of)
            if draft.parts and self._held and (same_sources or offered.index.holds(stored).any()):
                follow_moves(draft, self.folder, offered, self._keys_of, self._held)
            returned = len(draft.change.added)
            self._append_new(draft, offered)
            if self._publish(draft.manifest()):
                self.release()
                added = len(draft.change.added) - returned
                barred = self._barred + self._barred_late
                return Appended(added, len(draft.change.relabelled), barred, self._manifest.version)

    def release(self) -> None:
        """Delete the parts that no manifest has listed."""
        for part_id in self._private:
            (self.folder / part_key(part_id)).delete()
        self._private.clear()
        if self._permit:
            self._permit.revoke(spared=self._adopted)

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

    def _erased(self) -> Tombstones:
        return Tombstones() if self._readmit else Tombstones.read(self.folder, self._manifest)

    def _keys_of(self, part_id: str) -> np.ndarray:
        return self._hashes([part_id], "keys")

    def _hashes(self, part_ids: Iterable[str], column: str) -> np.ndarray:
        found = [np.empty(0, HASH)]
        for part_id in part_ids:
            if (part_id, column) not in self._columns:
                hashes = as_hashes(open_part(self.folder, part_id)[column][:])
                self._columns[part_id, column] = hashes
            found.append(self._columns[part_id, column])
        return np.concatenate(found)

    def _write(self, *batches: Batch) -> str:
        keys = np.concatenate([batch.keys for batch in batches])
        return self._own(write_part(self.folder, *batches), keys)

    def _own(self, part_id: str, keys: np.ndarray) -> str:
        self._private.add(part_id)
        self._columns[part_id, "keys"] = keys
        return part_id

    def _flush(self) -> None:
        if self._buffer:
            self._held.append(self._write(*self._buffer))
            self._buffer = []

    def _refresh(self) -> None:
        """Catch up with other writers."""
        head = self._log.head()
        self._discarded |= self._log.discarded(self._base.number, head.number)
        self._met_rival |= head.number != self._base.number
        self._base = head
        if manifest := head.manifest:
            stored = manifest.format or self.format
            # An ingest can widen a store's type. Each part keeps its own.
            wide = np.result_type(stored.dtype, self.format.dtype).name
            is_alike = replace(stored, resize=self.format.resize, dtype=wide) == self.format
            if manifest.salt != self.salt or not is_alike:
                raise ConflictError(f"Another process created {self.folder} first.")
            self._manifest = manifest

    def _require(self, part_ids: Iterable[str]) -> None:
        if any(part_key(part_id) in self._discarded for part_id in part_ids):
            raise ConflictError(f"Another process cleaned up {self.folder} during this ingest.")

    def _publish(self, after: StoreManifest) -> bool:
        before = self._manifest
        after = replace(after, staged=tuple(p for p in after.staged if p.id not in self._held))
        if after.version != before.version:
            after = replace(after, format=self.format)
        return after == before or self._try(after, [*self._held, *(p.id for p in before.parts)])

    @deferred()
    def _try(self, manifest: StoreManifest, discard: Iterable[str] = ()) -> bool:
        if self._origin is not None:
            self._origin.check_not_erased(self._origin.rows.ids)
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

    def _append_new(self, draft: Draft, offered: Offered) -> None:
        """The held parts, less rows that are stored, erased, repeated or gone from the source."""
        keys = self._hashes(self._held, "keys")
        stored = Index(self._hashes((part.id for part in draft.parts), "keys"))
        wanted = offered.index.holds(keys) & ~stored.holds(keys)
        wanted &= Index(keys).find(keys) == np.arange(len(keys))
        barred = wanted & self._erased().bar(keys)
        wanted &= ~barred
        start, self._barred_late = 0, int(barred.sum())
        for part_id in self._held:
            rows = slice(start, start + len(self._keys_of(part_id)))
            start, keep = rows.stop, wanted[rows]
            if not keep.any():
                continue
            labels = offered.labels[offered.index.find(keys[rows])]
            if not keep.all() or (open_part(self.folder, part_id)["labels"][:] != labels).any():
                part_id = self._write(replace(draft.read(part_id), labels=labels)[keep])
            draft.append(part_id, int(keep.sum()))


def _first_manifest(folder: Place, origin: Store | None) -> StoreManifest:
    if origin is None:
        return StoreManifest(new_id(), is_canonical=True)
    # With the same salt, the copy knows its images when their source is ingested again.
    pin = origin.pin(NO_IDS).seen_from(folder)
    return StoreManifest(origin.salt, origin=pin, is_canonical=origin.manifest.is_canonical)
