"""The DATA of a command, and the pin by which a model finds and recognises it again."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile

from bigsub.data.arrays.arranged import Arrangement
from bigsub.data.arrays.array_data import ArrayData
from bigsub.data.arrays.finding import open_array_file
from bigsub.data.arrays.formats import is_array_file
from bigsub.data.arrays.shards import matching, open_shards, shards_at
from bigsub.data.dataset import Dataset
from bigsub.data.labels import Labelling
from bigsub.data.store import Store, open_store
from bigsub.data.views import row_hash
from bigsub.errors import InputError, NotRowsError
from bigsub.storage.groups import checksum
from bigsub.storage.ids import IdSet
from bigsub.storage.locations import absolute, place, resolve
from bigsub.storage.log import kind_of
from bigsub.storage.pin import Pin
from bigsub.storage.place import Location, Place


@dataclass(frozen=True)
class Data:
    """A store or an array file, with options for reading it.

    The commands take it in place of a path to their data. They read an array where it is, without
    copying it into a store.

    Parameters
    ----------
    path : str or path-like
        A store; a Zarr array; an HDF5, .npy, .npz or Parquet file; or a folder or a pattern of such
        files, which are called shards. An array has shape (n_images, height, width) or
        (n_images, n_features).
    dataset : str, default=None
        The name of the array or the Parquet column of images, if the file has several.
    labels : str or path-like, default=None
        The name of another array or column in the file, or a .npy or text file, with a label for
        each row.
    rows : str, default=None
        The rows to use, written as a slice, such as "0:1000" or "1000:". By default, all are used.
        This is the only option that applies to a store.
    fill_missing : bool, default=False
        Whether to read absent Zarr or HDF5 chunks as blank, and to go on without absent shards.
        Otherwise they are an error.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> np.save("digits.npy", load_digits().images)
    >>> np.save("labels.npy", load_digits().target)
    >>> data = bigsub.Data("digits.npy", labels="labels.npy", rows="0:1000")
    >>> bigsub.fit(data, "model", method="fisher").n_samples
    1000
    """

    path: Location
    dataset: str | None = None
    labels: Location | None = None
    rows: str | None = None
    fill_missing: bool = False


@dataclass(frozen=True)
class OpenStore:
    store: Store
    rows: Dataset
    #: A store knows its own changes.
    row_hashes = None

    @property
    def path(self) -> str:
        return str(self.store.rows.folder)

    @property
    def inputs(self) -> list[Location]:
        return [self.path]

    def pin(self, ids: IdSet) -> Pin:
        return self.store.pin(ids)

    def change_since(self, pin: Pin) -> str:
        return ""

    def continues(self, pin: Pin) -> bool:
        return any(change.token == pin.token for change in self.store.history)

    def with_enrolled(self) -> "OpenStore":
        """And with the rows that `enroll` has added, at any time."""
        changes = self.store.manifest.history
        if not (enrolled := IdSet.union(change.added for change in changes if change.is_enrolment)):
            return self
        latest = open_store(self.path)
        return OpenStore(latest, latest.rows.select((self.rows.ids | enrolled) & latest.rows.ids))

    def identity(self) -> str:
        ids = self.rows.ids
        added = [c.token for c in self.store.history if c.added and c.added.start < ids.stop]
        corrected = [change.token for change in self.store.corrections(ids)]
        return checksum(f"{added[-1:]} {corrected[-1:]} {ids}".encode())

    def is_as(self, pin: Pin) -> bool:
        """Whether these are the rows of `pin`, with the same labels."""
        ids = self.rows.ids
        return pin.ids == ids and not self.store.corrections(ids, pin.store_version or 0)

    @property
    def all_ids(self) -> IdSet:
        return self.store.rows.ids

    @property
    def is_edited(self) -> bool:
        changes = open_store(self.path).history
        return any(change.relabelled or change.removed or change.set_aside for change in changes)


@dataclass(frozen=True)
class OpenArray:
    given: Data
    whole: ArrayData
    rows: ArrayData
    #: Of the array's files, from before any row was read.
    stamp: str
    #: Of runs of rows, as they are now.
    row_hashes: dict[IdSet, str] = field(default_factory=dict)
    #: The name, the stamp and the rows of each, if it has any.
    shards: tuple[tuple[str, str, IdSet], ...] = ()
    store, is_edited = None, False

    @property
    def path(self) -> str:
        return absolute(self.given.path)

    @property
    def inputs(self) -> list[Location]:
        """The files that it is read from."""
        return [self.path, *map(str, self.whole.files), *filter(None, [self.given.labels])]

    def pin(self, ids: IdSet) -> Pin:
        rows = self.whole.select(ids)
        sample, labels = rows.sample(), str(self.given.labels or "")
        return Pin(
            self.path,
            ids,
            rows.fingerprint(sample),
            sample=sample,
            dataset=self.given.dataset,
            labels=absolute(labels) if place(labels).is_file() else labels or None,
            labels_hash=_labels_hash(rows),
            stamp=self.stamp,
            row_hashes=tuple(self._hashes_of(ids)),
            fill_missing=self.given.fill_missing,
            shards=tuple(
                (name, stamp) for name, stamp, span in self.shards if span.start < ids.stop
            ),
        )

    def continues(self, pin: Pin) -> bool:
        if pin.sample is None or pin.ids - self.whole.ids:
            return False
        # Only reading them can tell appended rows from overwritten ones.
        doubtful = pin.ids - IdSet.union(rows for *_, rows in self._in_place(pin))
        if doubtful and self.whole.fingerprint(pin.sample) != pin.token:
            return False
        if pin.stamp != self.stamp and any(
            row_hash(self.whole.select(ids)) != held
            for ids, held in pin.row_hashes
            if ids & doubtful
        ):
            return False
        self.row_hashes.update(pin.row_hashes)
        return True

    def change_since(self, pin: Pin) -> str:
        """A sentence on the first of the pin's shards that is not as it was, if any."""
        if (first := len(self._in_place(pin))) == len(pin.shards):
            return ""
        name, names = pin.shards[first][0], [name for name, *_ in self.shards]
        if name not in names:
            return f" The shard {name} is missing."
        if names[first] == name:
            return f" The shard {name} has been written since."
        return f" The new shard {names[first]} comes before {name}, and must come last."

    def _in_place(self, pin: Pin) -> list[tuple[str, str, IdSet]]:
        """The leading shards that have not been touched."""
        pairs = zip(self.shards, pin.shards, strict=False)
        return [now for now, _ in takewhile(lambda pair: pair[0][:2] == pair[1], pairs)]

    def identity(self) -> str:
        content = f"{self.stamp} {self.rows.fingerprint(self.rows.sample())}"
        described = f"{self.whole.title} {content} {self.rows.ids} {_labels_hash(self.rows)}"
        return checksum(described.encode())

    def is_as(self, pin: Pin) -> bool:
        return pin.ids == self.rows.ids and pin.labels_hash == _labels_hash(self.rows)

    @property
    def all_ids(self) -> IdSet:
        return self.whole.ids

    def _hashes_of(self, ids: IdSet) -> Iterator[tuple[IdSet, str]]:
        """Those that are known, and one for the other rows."""
        for run, known in self.row_hashes.items():
            if not run - ids:
                yield run, known
                ids -= run
        if ids:
            self.row_hashes[ids] = row_hash(self.whole.select(ids))
            yield ids, self.row_hashes[ids]


Opened = OpenStore | OpenArray


def open_data(
    data: Location | Data | Store, like: Pin | None = None, *, may_be_empty: bool = False
) -> Opened:
    """Open DATA. If it is the array of `like`, options that are not given are that pin's."""
    if isinstance(data, Store):
        return OpenStore(data, data.rows)
    data = data if isinstance(data, Data) else Data(data)
    folder, path = resolve(data.path), place(data.path)
    opened: Opened
    if kind_of(folder):
        if data.dataset or data.labels or data.fill_missing:
            raise InputError(
                f"{data.path} is a store and has its own labels. `dataset`, `labels` and "
                "`fill_missing` are for arrays; to change a store's labels, ingest its source "
                "again with `labels`."
            )
        store = open_store(data.path)
        opened = OpenStore(store, store.rows.select(_chosen(store.rows.ids, data.rows)))
    elif not matching(path):
        raise InputError(f"There is no {data.path}. Make a store with `bigsub ingest`.")
    elif (is_one := path.exists() and is_array_file(path)) or (
        not path.is_file() and shards_at(path)
    ):
        if like and like.path == str(folder):
            dataset, labels = data.dataset or like.dataset, data.labels or like.labels
            fill_missing = data.fill_missing or bool(like.fill_missing)
            data = Data(data.path, dataset, labels, data.rows, fill_missing)
        opened = _open_array(folder, [] if is_one else shards_at(folder), data)
    else:
        raise NotRowsError(
            f"{data.path} is not a store, a file of arrays or a folder of those. "
            f"Make a store of it first: bigsub ingest {data.path} STORE"
        )
    if not len(opened.rows) and (data.rows or not may_be_empty or opened.store is None):
        raise InputError(f"{data.path} holds no images{f' in rows {data.rows}' * bool(data.rows)}.")
    return opened


def _open_array(path: Place, shards: list[Place], data: Data) -> OpenArray:
    """Its stamps are from before any row was read."""
    labelling = Labelling(None if data.labels is None else str(data.labels))
    stamps, within = (
        [file.stamp() for file in shards or [path]],
        replace(labelling, is_deferred=labelling.is_file),
    )
    arrangement = Arrangement(data.dataset, fill_missing=data.fill_missing, is_in_place=True)
    if shards:
        whole = open_shards(path, shards, arrangement, within)
    else:
        whole, _ = open_array_file(path, arrangement, within)
        stamps += [file.stamp() for file in whole.files[1:]]
    if labelling.is_file:
        whole = replace(whole, label_values=labelling.of_rows(len(whole), whole.names))
    names, marks = (
        (file.name for file in shards),
        (checksum(stamp.encode())[:16] for stamp in stamps),
    )
    listed = tuple(zip(names, marks, whole.array.spans(), strict=True)) if shards else ()
    rows = whole.select(_chosen(whole.ids, data.rows))
    return OpenArray(data, whole, rows, checksum(str(stamps).encode()), shards=listed)


def open_pinned(pin: Pin, model: Place) -> Opened:
    """The rows that a model was fitted on, where they were or where they have moved with it."""
    problem = "is no longer there"
    for path in pin.places(model):
        if not matching(resolve(path)):
            continue
        problem = "has changed since"
        try:
            fill_missing = pin.sample is not None and pin.fill_missing is not False
            given = Data(path, pin.dataset, pin.labels, fill_missing=fill_missing)
            opened = open_data(given, may_be_empty=True)
        except InputError:
            if path == pin.path:
                raise
            continue
        if not opened.continues(pin):
            continue
        if isinstance(opened, OpenArray):
            return replace(opened, rows=opened.whole.select(pin.ids))
        store = open_store(path, version=pin.store_version)
        return OpenStore(store, store.rows.select(pin.ids & store.rows.ids))
    raise InputError(
        f"{model} was fitted on {pin.path}, which {problem}. If it has moved, run `bigsub fit` "
        "with its new place."
    )


def _chosen(ids: IdSet, rows: str | None) -> IdSet:
    if rows is None:
        return ids
    if not (found := re.fullmatch(r"\s*(-?\d+)?\s*:\s*(-?\d+)?\s*", rows)):
        raise InputError(f"`rows` takes a range such as 0:1000 or 1000:, not {rows!r}.")
    bounds = [None if bound is None else int(bound) for bound in found.groups()]
    if any(abs(bound or 0) > len(ids) for bound in bounds):
        raise InputError(f"`rows={rows!r}` goes beyond the data's {len(ids):,} rows.")
    start, stop, _ = slice(*bounds).indices(len(ids))
    return ids.at(IdSet.span(start, stop))


def _labels_hash(rows: ArrayData) -> str:
    if rows.label_values is None:
        return checksum(bytes(max(len(rows) - 1, 0)))
    return checksum("\0".join(rows.labels().tolist()).encode())
