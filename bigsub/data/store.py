"""Reading a store."""

from __future__ import annotations

import bisect
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bigsub.data.dataset import Dataset, take
from bigsub.data.views import View
from bigsub.errors import ConflictError, DamagedError, InputError
from bigsub.storage import scattered
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.locations import resolve
from bigsub.storage.manifest import Change, Part, StoreManifest, store_log
from bigsub.storage.parts import open_part
from bigsub.storage.pin import Pin
from bigsub.storage.place import Location, Place
from bigsub.storage.text import TEXT, UNLABELLED

if TYPE_CHECKING:
    import dask.array

DASK_CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class StoreRows(Dataset):
    """Some rows of some parts. This is all that a task learns of a store."""

    folder: Place
    format: ImageFormat
    parts: tuple[Part, ...]
    ids: IdSet

    def select(self, ids: IdSet) -> StoreRows:
        first = bisect.bisect_right(self.parts, ids.start, key=lambda part: part.ids.stop)
        stop = bisect.bisect_left(self.parts, ids.stop, key=lambda part: part.ids.start)
        parts = tuple(part for part in self.parts[first:stop] if part.ids & ids)
        return replace(self, parts=parts, ids=ids)

    @property
    def location(self) -> str:
        return str(self.folder)

    def column(self, name: str) -> Iterator[np.ndarray]:
        for part in self.parts:
            wanted, done = part.ids & self.ids, 0
            try:
                for piece in self._read(part, part.ids.positions(wanted), name):
                    yield piece
                    done += len(piece)
            except DamagedError as error:
                yield from self._moved(part, wanted - wanted.first(done), error).column(name)

    def slabs(self) -> Iterator[np.ndarray]:
        return (slab.reshape(len(slab), -1) for slab in self.column("images"))

    def pictures(self) -> Dataset | None:
        if self.format.descriptor:
            return _Thumbnails(self, self.format.thumbnail, self.ids)
        return super().pictures()

    def labels(self) -> np.ndarray:
        return np.concatenate([np.empty(0, TEXT), *self.column("labels")])

    def names(self) -> np.ndarray:
        return np.concatenate([np.empty(0, TEXT), *self.column("names")])

    def _read(self, part: Part, rows: IdSet, name: str) -> Iterable[np.ndarray]:
        group, stored = open_part(self.folder, part.id), self.format
        pieces: Iterable[np.ndarray] = take(array := group[name], rows, array.chunk_rows)
        if name != "images":
            return pieces
        # A part from before the store's type was widened keeps the old one.
        own = replace(stored, dtype=array.chunking.dtype.name)
        if scattered.is_worthwhile(own, rows, array.chunk_rows):
            pieces = [scattered.read_scattered(group, own, rows.array()).reshape(-1, *own.shape)]
        return (piece.astype(stored.dtype, copy=False) for piece in pieces)

    def _moved(self, part: Part, ids: IdSet, error: DamagedError) -> StoreRows:
        """The same rows in the parts that have replaced one: ids last, and parts do not."""
        manifest = store_log(self.folder).head().manifest
        if manifest is None or part.id in {held.id for held in manifest.parts}:
            raise error
        parts = manifest.live_parts()
        if ids - IdSet.union(held.ids for held in parts):
            raise _taken_out(self.folder)
        return replace(self, parts=parts).select(ids)


@dataclass(frozen=True)
class _Thumbnails(View):
    inner: StoreRows

    def slabs(self) -> Iterator[np.ndarray]:
        return (slab.reshape(len(slab), -1) for slab in self.inner.column("thumbnails"))


@dataclass(frozen=True)
class Store:
    """One version of a store, as `open_store` returns it.

    ``len(store)`` is the number of images, and the arrays below are all in the same order. An
    estimator takes a store as `X`.

    Attributes
    ----------
    images : dask.array.Array of shape (n_images, height, width)
        The images, which are read only when they are needed. Colour images have a last axis of 3,
        and flat rows have shape (n_images, n_features).
    labels : ndarray of shape (n_images,)
        Each image's label, as a string, which is empty if it has none.
    names : ndarray of shape (n_images,)
        Each image's name, which is its path within its source.
    ids : ndarray of shape (n_images,)
        Each image's permanent number, which stays the same when other images are erased.
    shape : tuple of int
        The shape of `images`.
    n_labels : int
        The number of different labels.
    version : int
        The version that was opened.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> _ = bigsub.ingest("digits.npz", "store")
    >>> store = bigsub.open_store("store")
    >>> store.labels[:2].tolist(), store.names[:2].tolist()
    (['0', '1'], ['digits.npz/images:0', 'digits.npz/images:1'])
    >>> store.images[:5].compute().shape
    (5, 8, 8)
    >>> bigsub.Fisherfaces().fit(store).n_components_
    9
    """

    rows: StoreRows
    #: The changes up to this version.
    history: tuple[Change, ...]
    #: Of the latest version when this one was opened.
    manifest: StoreManifest

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        size, where = self.rows.format.size, self.rows.folder
        return f"<Store of {len(self)} images of {size} at {where}, version {self.version}>"

    @property
    def version(self) -> int:
        return self.history[-1].version

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.rows.format.shape

    @property
    def labels(self) -> np.ndarray:
        return self.rows.labels()

    @property
    def names(self) -> np.ndarray:
        return self.rows.names()

    @property
    def n_labels(self) -> int:
        people: set[str] = set()
        for labels in self.rows.column("labels"):
            people.update(labels.tolist())
        return len(people - {UNLABELLED})

    @property
    def salt(self) -> str:
        return self.manifest.salt

    @cached_property
    def erased(self) -> IdSet:
        return self.manifest.forgotten()

    def pin(self, ids: IdSet) -> Pin:
        latest = self.history[-1]
        pin = Pin(str(self.rows.folder), ids, latest.token, store_version=latest.version)
        return replace(pin, family=self.manifest.family)

    def check_not_erased(self, ids: IdSet) -> None:
        """Call it before committing what was made from these rows."""
        latest = store_log(self.rows.folder).head().manifest
        if latest and latest.forgotten() & ids:
            raise _taken_out(self.rows.folder)

    def corrections(self, ids: IdSet, after: int = 0) -> list[Change]:
        """The changes that relabelled any of these rows."""
        return [change for change in self.manifest.history[after:] if change.relabelled & ids]

    def names_of(self, ids: np.ndarray) -> np.ndarray:
        """The names of the rows with these ids, in ascending order of id."""
        return self.rows.select(IdSet.of(ids)).names()

    @property
    def ids(self) -> np.ndarray:
        """Each row's permanent id."""
        return self.rows.ids.array()

    @property
    def images(self) -> dask.array.Array:
        import dask.array

        stored = self.rows.format
        if not len(self):
            return dask.array.empty(self.shape, dtype=stored.dtype)
        runs = self.rows.runs(max(DASK_CHUNK_BYTES // stored.row_bytes, 1))
        read = dask.delayed(_read_images, traverse=False)
        return dask.array.concatenate(
            [dask.array.from_delayed(read(r), (len(r), *stored.shape), stored.dtype) for r in runs]
        )


def _taken_out(folder: Place) -> ConflictError:
    return ConflictError(f"Images were taken out of {folder} while they were read. Run this again.")


def _read_images(rows: StoreRows) -> np.ndarray:
    return np.concatenate(list(rows.column("images")))


def open_store(path: Location, *, version: int | None = None) -> Store:
    """Open a store for reading. Later ingests do not change what you have opened.

    Parameters
    ----------
    path : str or path-like
        The folder that `ingest` made.
    version : int, default=None
        The version to open. By default, it is the latest.

    Returns
    -------
    store : Store
        An object with a length, `images` (a Dask array), `labels`, `names` and `ids`. An estimator
        takes it as `X`.

    Raises
    ------
    ValueError
        If there is no such store or version.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> _ = bigsub.ingest("digits.npz", "store")
    >>> store = bigsub.open_store("store")
    >>> len(store), store.images.shape, store.n_labels
    (1797, (1797, 8, 8), 10)
    """
    folder = resolve(path)
    manifest = store_log(folder).head().manifest
    if manifest is None or manifest.format is None:
        raise InputError(f"There is no store at {folder}. Make one with `bigsub ingest`.")
    version = manifest.version if version is None else version
    history = tuple(change for change in manifest.history if change.version <= version)
    if not history or history[-1].version != version:
        raise InputError(f"{folder} has no version {version}. Its latest is {manifest.version}.")
    parts, end = manifest.live_parts(), max(change.added.stop for change in history)
    ids = IdSet.union(part.ids for part in parts) & IdSet.span(0, end)
    rows = StoreRows(folder, manifest.format, parts, ids).select(ids)
    return Store(rows, history, manifest)
