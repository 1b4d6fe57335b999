"""`bigsub split`: a training store and a test store from one store."""

from dataclasses import dataclass

import numpy as np

from bigsub.data.splits import Splitter
from bigsub.data.store import Store, open_store
from bigsub.errors import ConflictError, DamagedError, InputError, check_count, check_share
from bigsub.ingestion.append import Appender
from bigsub.messages import Progress, counted, note, silent
from bigsub.storage import editing
from bigsub.storage.dependents import record_dependent
from bigsub.storage.erased import Tombstones
from bigsub.storage.groups import checksum
from bigsub.storage.ids import IdSet
from bigsub.storage.locations import resolve
from bigsub.storage.manifest import manifest_of, store_log
from bigsub.storage.parts import read_part
from bigsub.storage.place import Location, Place
from bigsub.storage.text import UNLABELLED


@dataclass(frozen=True)
class Split:
    n_train: int
    n_test: int


def split(
    store: Location,
    train: Location,
    test: Location,
    *,
    per_label: int | None = None,
    fraction: float | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Split:
    """Copy a store's images at random into a training store and a test store.

    Give either `per_label` or `fraction`. Every person gets at least one training image. Exact
    copies of an image count as one, and go to the same side.

    Parameters
    ----------
    store : str or path-like
        The store to copy from.
    train : str or path-like
        A new folder for the training images.
    test : str or path-like
        A new folder for the other images.
    per_label : int, default=None
        How many of each person's images go to `train`.
    fraction : float, default=None
        The share of each person's images that goes to `train`, between 0 and 1.
    seed : int, default=0
        The seed of the random choice.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Split
        Its fields `n_train` and `n_test` count the images in each new store.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> _ = bigsub.ingest("digits.npz", "store")
    >>> bigsub.split("store", "train", "test", per_label=100)
    Split(n_train=1000, n_test=797)
    """
    if (per_label is None) == (fraction is None):
        raise InputError(
            "Give either `per_label` or `fraction`, to say how many images to train on."
        )
    check_count("per_label", per_label)
    check_count("seed", seed, least=0)
    check_share("fraction", fraction)
    source, folders = open_store(store), (resolve(train), resolve(test))
    if folders[0] == folders[1]:
        raise InputError("The training store and the test store must be different folders.")

    if not len(source):
        raise InputError(f"{store} holds no images.")
    labels = source.rows.labels()
    chosen = Splitter.of(source.rows).training(per_label, fraction, seed)
    if chosen.all():
        raise InputError("That would leave no image to test on. Train on fewer.")
    halves = IdSet.of(source.ids[chosen]), IdSet.of(source.ids[~chosen])
    for folder, ids in zip(folders, halves, strict=True):
        _check_free(folder, source, ids)
    for folder, ids in zip(folders, halves, strict=True):
        _copy(source, ids, folder, progress)
    if untested := len(set(labels[chosen]) - set(labels[~chosen]) - {UNLABELLED}):
        note(f"{counted(untested, 'person has', 'people have')} no image left to test on.")
    return Split(*map(len, halves))


def _check_free(folder: Place, source: Store, ids: IdSet) -> None:
    """A store that holds just these rows is the work of an earlier call, perhaps a killed one."""
    manifest = store_log(folder).head_for_writing().manifest
    if manifest and manifest.history:
        if manifest.salt == source.salt and folder != source.rows.folder:
            # An earlier split, of which format 1 kept no record.
            record_dependent(source.rows.folder, "store", folder)
        held, wanted = open_store(folder).rows, source.rows.select(ids)
        keys = [np.concatenate(list(rows.column("keys"))) for rows in (held, wanted)]
        if not np.array_equal(keys[0], keys[1]):
            raise InputError(f"{folder} is a store of other images already. Give a new folder.")


def _copy(source: Store, ids: IdSet, folder: Place, progress: Progress) -> None:
    rows, done = source.rows.select(ids), 0
    job = checksum(f"{source.history[-1].token} {ids}".encode())
    base = store_log(folder).head_for_writing()
    record_dependent(rows.folder, "store", folder)
    appender = Appender(folder, base, rows.format, job, origin=source)
    progress("split", 0, len(ids))
    try:
        for part in rows.parts:
            batch = read_part(rows.folder, part.id, part.ids.positions(part.ids & ids).array())
            appender.add(batch)
            done += len(batch)
            progress("split", done, len(ids))
        appender.commit(relabel=True)
    except DamagedError:
        if manifest_of(rows.folder) == source.manifest:
            raise
        raise ConflictError(f"{rows.folder} changed while it was split. Run this again.") from None
    finally:
        appender.release()
    # Whom the source has forgotten, the copy keeps out too.
    editing.erase(folder, IdSet(), Tombstones.read(rows.folder, source.manifest))
