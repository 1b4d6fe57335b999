"""Changing the rows that a store holds: erasing, relabelling, setting aside and compacting."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bigsub.errors import ConflictError, DamagedError, InputError
from bigsub.storage.draft import Draft
from bigsub.storage.erased import Tombstones
from bigsub.storage.ids import IdSet
from bigsub.storage.log import Commit
from bigsub.storage.manifest import Change, Part, StoreManifest, manifest_of, part_key, store_log
from bigsub.storage.parts import (
    HASH,
    Batch,
    contents_of,
    hashes_in,
    named_key,
    open_part,
    part_rows,
    read_part,
    write_part,
)
from bigsub.storage.place import Place
from bigsub.storage.text import as_labels

#: Small parts are joined once so many lie side by side.
LEAST_JOINED = 8
#: What no manifest lists, and no ingest has touched for this long, was left by a killed one.
LEFTOVER_SECONDS = 24 * 3600


def erase(folder: Place, ids: IdSet, tombstones: Tombstones) -> Change:
    """Remove rows, and bar the images with `tombstones`.

    What writers have not committed may hold copies, and goes too. Of an unfinished ingest's
    checkpoint, only the parts that hold such an image go.
    """

    def edit(draft: Draft) -> StoreManifest:
        for part, gone in _holding(draft, ids):
            draft.remove(part, gone)
        staged = (
            part
            for part in draft.base.staged
            if not tombstones.bar(hashes_in(folder, [part], "keys")).any()
        )
        manifest = replace(draft.manifest(), staged=tuple(staged))
        old = Tombstones.read(folder, draft.base)
        if len(both := old | tombstones) == len(old):
            return manifest
        return replace(manifest, erased=(both.write(folder),))

    return _rewrite(folder, edit, leftover_age=0)


def sweep(folder: Place) -> None:
    """Delete all that no commit refers to. A writer that is under way then starts again."""
    log = store_log(folder)
    if (base := log.head_for_writing()).manifest:
        _rewrite(folder, lambda draft: draft.base, leftover_age=0)
    elif leftovers := _leftovers(folder, base, 0):
        log.commit(base, None, leftovers)


def relabel(folder: Place, ids: IdSet, label: str) -> Change:
    def edit(draft: Draft) -> StoreManifest:
        for part, chosen in _holding(draft, ids):
            batch = draft.read(part.id)
            if (changed := chosen & (batch.labels != label)).any():
                draft.correct(
                    part, replace(batch, labels=np.where(changed, label, batch.labels)), changed
                )
        return draft.manifest()

    return _rewrite(folder, edit)


def respell(folder: Place) -> None:
    """Bring the names and labels of format 1 to the spelling in which new ones come."""

    def edit(draft: Draft) -> StoreManifest:
        for part in draft.base.parts:
            old = [open_part(folder, part.id)[column][:] for column in ("names", "labels")]
            names, labels = map(as_labels, old)
            if (changed := (names != old[0]) | (labels != old[1])).any():
                batch = draft.read(part.id)
                contents = (content.tobytes() for content in contents_of(batch.keys))
                keys = np.array(list(map(named_key, contents, names)), HASH)
                draft.respell(part, replace(batch, names=names, labels=labels, keys=keys), changed)
        return replace(draft.manifest(), is_canonical=True)

    if not manifest_of(folder).is_canonical:
        _rewrite(folder, edit)


def set_aside(folder: Place, ids: IdSet, *, aside: bool = True) -> Change:
    def edit(draft: Draft) -> StoreManifest:
        for part, chosen in _holding(draft, ids):
            if part.aside != aside:
                (draft.set_aside if aside else draft.restore)(part, chosen)
        return draft.manifest()

    return _rewrite(folder, edit)


def compact(folder: Place, *, fully: bool = False) -> None:
    """Join small parts, and delete leftovers. Rows keep their ids, and the store its version."""

    def edit(draft: Draft) -> StoreManifest:
        row_bytes = draft.base.format.row_bytes if draft.base.format else 1
        room = part_rows(row_bytes)
        groups: list[list[Part]] = [[]]
        for part in draft.base.live_parts():
            if sum(len(held.ids) for held in (*groups[-1], part)) > room:
                groups.append([])
            groups[-1].append(part)
        if not fully:
            groups[-1] = _worth_joining(groups[-1])
            # The parts that an ingest's workers have written are large enough.
            groups = [group for group in groups if len(group) >= LEAST_JOINED]
        for group in groups:
            if len(group) > 1:
                draft.join(group)
        staged = draft.base.staged
        recent = {
            part.job for part in staged if not _is_old(folder, part_key(part.id), LEFTOVER_SECONDS)
        }
        return replace(draft.manifest(), staged=tuple(p for p in staged if p.job in recent))

    _rewrite(folder, edit, leftover_age=LEFTOVER_SECONDS)


def _worth_joining(parts: list[Part]) -> list[Part]:
    """A part waits until as many rows follow it, or it would be copied again every few days."""
    while parts and len(parts[0].ids) > sum(len(part.ids) for part in parts[1:]):
        parts = parts[1:]
    return parts if len(parts) >= LEAST_JOINED else []


def _holding(draft: Draft, ids: IdSet) -> Iterator[tuple[Part, np.ndarray]]:
    for part in draft.live_first():
        if shared := part.ids & ids:
            yield part, np.isin(part.ids.array(), shared.array())


def _rewrite(
    folder: Place, edit: Callable[[Draft], StoreManifest], leftover_age: float | None = None
) -> Change:
    """Commit what `edit` makes of the store. If another writer gets in first, start again."""
    log = store_log(folder)
    while True:
        base, written = log.head_for_writing(), set[str]()
        if base.manifest is None:
            raise InputError(f"There is no store at {folder}.")
        draft = Draft(base.manifest, partial(read_part, folder), partial(_write, folder, written))
        try:
            after = edit(draft)
            doomed = base.manifest.keys() | _leftovers(folder, base, leftover_age)
            if (doomed := doomed - after.keys()) or after != base.manifest:
                # From here on the parts may be committed, whatever is raised.
                drafted, written = written, set()
                try:
                    log.commit(base, after, doomed)
                except ConflictError:
                    written = drafted
                    raise
            return draft.change
        except (ConflictError, DamagedError, FileNotFoundError):
            if not log.has_moved(base):
                raise
        finally:
            for key in written:
                (folder / key).delete()


def _write(folder: Place, written: set[str], *batches: Batch) -> str:
    written.add(part_key(part_id := write_part(folder, *batches)))
    return part_id


def _leftovers(folder: Place, base: Commit[StoreManifest], age: float | None) -> set[str]:
    if age is None:
        return set()
    used = base.manifest.keys() if base.manifest else set()
    keys = store_log(folder).unlisted(base, used, "parts", "erased")
    return {key for key in keys if not age or _is_old(folder, key, age)}


def _is_old(folder: Place, key: str, age: float) -> bool:
    return (folder / key).changed() < time.time() - age
