"""Where the means of the sets are kept, and what a task does with one partition of them.

A set's rows are summed in a slot. Slots are grouped in pages, which are stored apart so that
versions share them, and pages in partitions. One task reads the new rows of one partition, so it
meets every row that joins those sets, however the labels are shuffled.

A set has several slots if it is very large, or if a late link made it from several sets.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.views import Verbatim
from bigsub.linalg.eigenspace import Eigenspace, is_narrow
from bigsub.linalg.probe import Probe, choose_probe
from bigsub.linalg.stack import reblock
from bigsub.methods.discriminant.sets import Sets
from bigsub.methods.pca.summarizer import Summarizer
from bigsub.methods.plan import Runs
from bigsub.storage.ids import Id, IdSet
from bigsub.storage.image_format import ImageFormat, pixel_digests
from bigsub.storage.model import Objects

NO_SLOT = -1
PAGE_VALUES = 1 << 20
MOST_PAGE_SLOTS = 1024
PARTITION_PAGES = 8
LEAST_PARTITION_ROWS = 4096
MOST_PARTITION_ROWS = 32768


class Layout(msgspec.Struct, frozen=True):
    """How many slots make a page, and a partition."""

    page: int
    partition: int = msgspec.field(name="shelf")

    @classmethod
    def of(cls, width: int) -> Layout:
        page = min(max(PAGE_VALUES // width, 1), MOST_PAGE_SLOTS)
        return cls(page, PARTITION_PAGES * page)


@dataclass(frozen=True)
class Page:
    """The means of consecutive slots: here, or in a stored object, or none yet."""

    means: np.ndarray | None = None
    stored: Id | None = None

    def read(self, objects: Objects | None, width: int) -> np.ndarray:
        if self.stored and objects:
            return objects.read(self.stored, Page).read(None, width)
        return np.empty((0, width)) if self.means is None else self.means


def assign(slots: np.ndarray, sets: np.ndarray, layout: Layout) -> np.ndarray:
    """Each row's slot, after giving one to every row that has a set and none so far."""
    slots, held = slots.copy(), slots != NO_SLOT
    new = np.flatnonzero(~held & (sets >= 0))
    homes = np.full(sets.max(initial=0) + 1, NO_SLOT)
    np.maximum.at(homes, sets[held], slots[held])
    joining = new[homes[sets[new]] != NO_SLOT]
    partitions = homes[sets[joining]] // layout.partition
    joining = joining[np.bincount(partitions)[partitions] <= 2 * MOST_PARTITION_ROWS]
    slots[joining] = homes[sets[joining]]

    new = new[slots[new] == NO_SLOT]
    new = new[np.argsort(sets[new], kind="stable")]
    ranks = np.cumsum(np.diff(sets[new], prepend=-1) != 0)
    rows = min(max(-(-len(new) // 4), LEAST_PARTITION_ROWS), MOST_PARTITION_ROWS)
    start, free = 0, _free_slots(slots[slots != NO_SLOT], layout.partition)
    while start < len(new):
        first, room = next(free)
        stop = min(start + rows, len(new))
        # To the end of the last set, unless that set alone would fill another task.
        stop = min(int(np.searchsorted(ranks, ranks[stop - 1], "right")), start + 2 * rows)
        stop = min(stop, int(np.searchsorted(ranks, ranks[start] + room)))
        slots[new[start:stop]] = first + ranks[start:stop] - ranks[start]
        start = stop
    return slots


def _free_slots(slots: np.ndarray, size: int) -> Iterator[tuple[int, int]]:
    """The first free slot of each partition that has room, and how many are free."""
    loads = np.bincount(slots // size)
    used = np.zeros(len(loads), np.int64)
    np.maximum.at(used, slots // size, slots % size + 1)
    for partition in np.flatnonzero((used < size) & (loads < MOST_PARTITION_ROWS)).tolist():
        yield partition * size + int(used[partition]), size - int(used[partition])
    for partition in range(len(loads), 1 << 62):
        yield partition * size, size


@dataclass(frozen=True)
class Pages:
    by_number: dict[int, Page]
    #: Of all slots from the start of the first page to the end of the last.
    weights: np.ndarray
    layout: Layout


@dataclass(frozen=True)
class OpenPages:
    """The touched pages of some slots, as sets that can be changed."""

    sets: Sets
    #: The slot of each of `sets`, and the place among them of each slot that was asked for.
    slots: np.ndarray
    places: np.ndarray
    layout: Layout

    @classmethod
    def of(cls, slots: np.ndarray, pages: Pages, objects: Objects | None, width: int) -> OpenPages:
        layout, weights, blocks, held = pages.layout, pages.weights, [], []
        for number, page in pages.by_number.items():
            old, first = page.read(objects, width), number * layout.page
            count = max(len(old), slots[slots // layout.page == number].max() - first + 1)
            blocks += [old, np.zeros((count - len(old), width))]
            held.append(np.arange(first, first + count))
        every = np.concatenate(held)
        sets = Sets(weights[every - every[0]], np.concatenate(blocks, dtype=np.float64))
        return cls(sets, every, np.searchsorted(every, slots), layout)

    def pages(self, dtype: type) -> dict[int, np.ndarray]:
        numbers = self.slots // self.layout.page
        return {n: self.sets.means[numbers == n].astype(dtype) for n in np.unique(numbers).tolist()}


@dataclass(frozen=True)
class PartitionRows(Verbatim):
    """The new rows of one partition. They are absorbed whole, and never selected from."""

    slots: np.ndarray
    row_weights: np.ndarray
    pages: Pages


@dataclass(frozen=True)
class PartitionUpdate:
    #: The scatter within sets that the rows added.
    within: Eigenspace
    pages: dict[int, np.ndarray]
    #: The weighted sum of the rows.
    total: np.ndarray
    digests: np.ndarray


def absorb_partition(
    summarizer: Summarizer,
    block_rows: int,
    objects: Objects | None,
    page_type: type,
    units: np.ndarray | None,
    rows: PartitionRows,
) -> PartitionUpdate:
    width = rows.format.n_features
    opened = OpenPages.of(rows.slots, rows.pages, objects, width)
    sets, digests = opened.sets, []
    before = sets.weights @ sets.means
    # Rounding in float32 is acceptable only beside the far larger error of cutting something off.
    cuts = summarizer.recipe.keep < min(len(rows) - len(sets.weights), width)
    dtype = np.float32 if cuts and is_narrow(np.dtype(rows.format.dtype)) else np.float64

    def scatter_rows() -> Iterator[np.ndarray]:
        for number, block in enumerate(rows.blocks(block_rows)):
            part = slice(number * block_rows, (number + 1) * block_rows)
            digests.append(pixel_digests(block))
            added = sets.add(block, opened.places[part], rows.row_weights[part])
            yield (added if units is None else added / units).astype(dtype)

    blocks = reblock(scatter_rows(), block_rows)
    probe = (
        _probe(summarizer, rows, opened.places, units, dtype) if summarizer.sweeps(rows) else None
    )
    runs = Runs(rows.ids, len(rows), block_rows, probe=probe)
    within = summarizer.summarize_rows(Eigenspace.empty(width), runs, blocks).settled(
        summarizer.recipe
    )
    total = sets.weights @ sets.means - before
    return PartitionUpdate(within, opened.pages(page_type), total, np.concatenate(digests))


def _probe(
    summarizer: Summarizer,
    rows: PartitionRows,
    places: np.ndarray,
    units: np.ndarray | None,
    dtype: type,
) -> Probe | None:
    """From the scatter within some whole sets. It owes nothing to any other partition."""
    rank, ids, rng = summarizer.probe_rank, rows.ids.array(), np.random.default_rng(0)
    order = np.argsort(rng.permutation(places.max() + 1)[places], kind="stable")

    def scatter_rows(chosen: np.ndarray) -> np.ndarray:
        block = rows.inner.select(IdSet.of(ids[chosen := np.sort(chosen)])).read()
        distinct, sets = np.unique(places[chosen], return_inverse=True)
        added = Sets.empty(len(distinct), block.shape[1]).add(block, sets, np.ones(len(block)))
        return (added if units is None else added / units).astype(dtype)

    if len(trial := scatter_rows(order[-4 * rank :])) < 2.4 * rank:
        return None
    return choose_probe(
        lambda count: [scatter_rows(order[:count])], trial, rows.format.shape, rank, len(rows)
    )


@dataclass(frozen=True)
class Means(Dataset):
    """The means of the slots `ids`, less `origin`, in `units`, each times its entry in `scale`."""

    format: ImageFormat
    ids: IdSet
    pages: tuple[Page, ...]
    layout: Layout
    objects: Objects | None
    origin: np.ndarray
    scale: np.ndarray
    units: np.ndarray | None = None

    def slabs(self) -> Iterator[np.ndarray]:
        width, slots = self.format.n_features, self.ids.array()
        size = self.layout.page
        for some in np.split(slots, np.flatnonzero(np.diff(slots // size)) + 1):
            means = self.pages[some[0] // size].read(self.objects, width)[some % size]
            means = (means - self.origin) * self.scale[some, None]
            yield (means if self.units is None else means / self.units).astype(self.format.dtype)
