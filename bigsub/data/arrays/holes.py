"""The parts of Zarr and HDF5 arrays that are not there. Both libraries read them as a fill value.

Zarr does not write a chunk that is all fill, and HDF5 need not. So only the user can tell a lost
chunk from a blank one.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bigsub.data.files import open_hdf5
from bigsub.errors import InputError
from bigsub.storage.ids import IdSet
from bigsub.storage.local import Local
from bigsub.storage.place import Place

if TYPE_CHECKING:
    import h5py
    import zarr
    from zarr.abc.store import Store

#: For each axis, the positions along it that some absent part covers.
Holes = tuple[IdSet, ...]
MOST_RANGES_SHOWN = 8


def holes_error(title: str, rows: IdSet, chunk: str) -> InputError:
    spans = [f"{a} to {b - 1}" if b - a > 1 else str(a) for a, b in rows.ranges[:MOST_RANGES_SHOWN]]
    more = ", ..." * (len(rows.ranges) > MOST_RANGES_SHOWN)
    return InputError(
        f"Rows {', '.join(spans)}{more} of {title}, or their labels, are incomplete: "
        f"{chunk} is missing. If it is lost, restore it, or ingest with `skip_bad`. If it was "
        "never written because it is all zeros, give `fill_missing`, or use a Dask array of it."
    )


def absent_chunks(array: zarr.Array) -> dict[tuple[int, ...], str]:
    """Their places in the grid of chunks, each with the key of the file that should hold it."""
    from zarr.core.sync import collect_aiterator

    prefix, blocks = f"{array.path}/".lstrip("/"), array.shards or array.chunks
    store = getattr(array.store, "lenient", array.store)
    held, root = set(collect_aiterator(store.list_prefix(prefix))), getattr(store, "root", None)
    within, absent = np.floor_divide(blocks, array.chunks), dict[tuple[int, ...], str]()
    for at in _grid(array.shape, blocks):
        key = prefix + (name := array.metadata.encode_chunk_key(at))
        # A listing does not follow linked folders.
        if key not in held and not (root and Path(root, key).is_file()):
            lacks = np.ones(within, bool)
        elif array.shards:
            lacks = _lacking_in_shard(array, store, key, within)
        else:
            continue
        places = np.argwhere(lacks) + within * at
        inside = places[(places * array.chunks < array.shape).all(axis=1)]
        absent |= dict.fromkeys(map(tuple, inside.tolist()), name)
    return absent


def _lacking_in_shard(array: zarr.Array, store: Store, key: str, within: np.ndarray) -> np.ndarray:
    """A shard's index has an offset and a length for each chunk, or all ones for an absent one."""
    from zarr.abc.store import RangeByteRequest, SuffixByteRequest
    from zarr.core.buffer import default_buffer_prototype
    from zarr.core.sync import sync

    metadata: Any = array.metadata.to_dict()
    layout = metadata["codecs"][0]["configuration"]
    entries = 16 * int(within.prod())
    size = entries + 4 * sum(codec["name"] == "crc32c" for codec in layout["index_codecs"])
    is_first = layout["index_location"] == "start"
    span = RangeByteRequest(0, size) if is_first else SuffixByteRequest(size)
    index = sync(store.get(key, default_buffer_prototype(), span))
    if index is None or len(index) < size:
        return np.ones(within, bool)
    return (index.as_numpy_array()[:entries].view(np.int64)[::2] == -1).reshape(within)


def hdf5_holes(dataset: h5py.Dataset, path: Place) -> Holes:
    shape, chunks = dataset.shape, dataset.chunks
    if dataset.is_virtual:
        return _unmapped(dataset, path)
    if chunks is None:
        is_written = dataset.external or dataset.id.get_storage_size()
        return covered([] if is_written else [(0,) * len(shape)], shape, shape)
    if dataset.id.get_num_chunks() == math.prod(
        -(-n // c) for n, c in zip(shape, chunks, strict=True)
    ):
        return covered([], shape, chunks)
    held: set[tuple[int, ...]] = set()
    dataset.id.chunk_iter(
        lambda chunk: held.add(tuple(np.floor_divide(chunk.chunk_offset, chunks)))
    )
    return covered((at for at in _grid(shape, chunks) if at not in held), shape, chunks)


def virtual_sources(dataset: h5py.Dataset, path: Place) -> list[Place]:
    """The file of each source of a virtual dataset, as HDF5 looks for it."""
    names = [source.file_name for source in dataset.virtual_sources()] if dataset.is_virtual else []
    if not (own := path.local):
        if set(names) - {"."}:
            raise InputError(f"{path} refers to other files. Copy them all to this machine.")
        return [path for _ in names]

    def found(name: Path) -> Place:
        tried = [own.parent / name, name.absolute(), *[own.parent / name.name] * name.is_absolute()]
        return Local(next(filter(Path.is_file, tried), tried[0]))

    return [path if name == "." else found(Path(name)) for name in names]


def _unmapped(dataset: h5py.Dataset, path: Place) -> Holes:
    """A position is whole if sound sources give all of its values."""
    given = [np.zeros(length, np.int64) for length in dataset.shape]
    for source, file in zip(dataset.virtual_sources(), virtual_sources(dataset, path), strict=True):
        if not file.is_file():
            continue
        with open_hdf5(file) as opened:
            if source.dset_name not in opened or any(hdf5_holes(opened[source.dset_name], file)):
                continue
        first, last = source.vspace.get_select_bounds()
        for counts, along in zip(given, _selected(source.vspace, first, last), strict=True):
            counts[along] += source.vspace.get_select_npoints() // len(along)
    return tuple(IdSet.of(np.flatnonzero(counts < dataset.size // len(counts))) for counts in given)


def _selected(
    space: h5py.h5s.SpaceID, first: tuple[int, ...], last: tuple[int, ...]
) -> Iterator[np.ndarray]:
    import h5py

    if space.get_select_type() != h5py.h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        yield from (np.arange(low, high + 1) for low, high in zip(first, last, strict=True))
        return
    for start, stride, count, block in zip(*space.get_regular_hyperslab(), strict=True):
        yield np.add.outer(start + stride * np.arange(count), np.arange(block)).ravel()


def _grid(shape: tuple[int, ...], blocks: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    return itertools.product(
        *(range(-(-n // max(b, 1))) for n, b in zip(shape, blocks, strict=True))
    )


def covered(
    absent: Iterable[tuple[int, ...]], shape: tuple[int, ...], blocks: tuple[int, ...]
) -> Holes:
    numbers = np.array(list(absent), int).reshape(-1, max(len(shape), 1)).T
    return tuple(
        IdSet.joining((at * block, min((at + 1) * block, length)) for at in set(along.tolist()))
        for along, length, block in zip(numbers, shape, blocks, strict=False)
    )
