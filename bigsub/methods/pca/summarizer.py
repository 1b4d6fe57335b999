"""What a task of the fold schedule computes: the summary of one run of images.

There are four ways. The full update suits any rows. The exact scatter is faster for short rows, a
sweep for many long ones, and subspace iteration for sparse ones.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import ClassVar

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb, is_narrow
from bigsub.linalg.probe import TILE_ROWS, Probe, choose_probe, pilot_rows
from bigsub.linalg.scatter import sum_blocks
from bigsub.linalg.sparse import absorb_sparse
from bigsub.linalg.stack import PANEL_COLUMNS, WHOLE_COLUMNS
from bigsub.linalg.sweep import STRAY_ROWS, Summary, sweep
from bigsub.linalg.sweep_sums import LEADING
from bigsub.methods.plan import Runs
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat

#: Up to this many columns, every direction is carried and the result is exact.
EXACT_WIDTH = 256
LEAST_SPARE = 40
#: Fewer rows and fewer values get the full update, which is quick there and loses least.
LEAST_SWEEP_ROWS = 8192
LEAST_SWEEP_VALUES = 1 << 26
#: A sweep holds whole blocks, which wider rows would make too large.
MOST_SWEEP_COLUMNS = 1 << 16
#: The rows in each window of a probe's sample, and the tiles on which it is tried.
WINDOW_ROWS, TRIAL_TILES = 16, 8


def usual_spare(k: int) -> int:
    return max(2 * k // 3, LEAST_SPARE)


def ample_spare(k: int) -> int:
    """Before refining passes, whose certificate needs a wide gap to what is left out."""
    return max(3 * k // 2, 2 * LEAST_SPARE)


def components_carried(k: int, spare: int | None, width: int, *, refines: bool = False) -> int:
    if spare is None:
        spare = width if width <= EXACT_WIDTH else (ample_spare if refines else usual_spare)(k)
    return min(k + spare, width)


@dataclass(frozen=True)
class Summarizer:
    recipe: Recipe
    #: The block size that the user fixed, if any.
    block_rows: int | None = None
    #: The components that will be asked of the result, if fewer than are carried.
    wanted: int | None = None
    is_weighted: bool = False
    #: Whether the rows that are absorbed are the images themselves.
    takes_pixels: ClassVar[bool] = True

    @property
    def is_free(self) -> bool:
        """A block size asks for the paper's update, and only that update weighs rows."""
        return self.block_rows is None and self.recipe.half_life is None and not self.is_weighted

    @property
    def probe_rank(self) -> int:
        # With the leading directions' second bytes and the ones, the products fill whole vectors.
        least = self.recipe.keep + self.recipe.keep // 12
        return least + -(least + LEADING + 1) % 16

    def shape(self, stored: ImageFormat) -> tuple[int, ...]:
        """The shape of the rows that are absorbed."""
        return stored.shape

    def width(self, stored: ImageFormat) -> int:
        return math.prod(self.shape(stored))

    def rows(self, block: np.ndarray) -> np.ndarray:
        """The rows that are absorbed for these images."""
        return block

    def missed_norm(self, block: np.ndarray, rows: np.ndarray, tile_rows: int) -> float:
        """A bound on the norm of the scatter that those `rows` leave out of the images."""
        return 0.0

    def sweeps(self, data: Dataset) -> bool:
        """Whether this data is worth a probe."""
        keep, width = self.recipe.keep, self.width(data.format)
        least = min(LEAST_SWEEP_ROWS, max(LEAST_SWEEP_VALUES // width, min(16 * keep, 4096)))
        is_wide = 2 * self.probe_rank < width <= MOST_SWEEP_COLUMNS
        return is_wide and self.is_free and len(data) >= least

    def iterates(self, data: Dataset) -> bool:
        """Whether this data is summarised as one sparse matrix."""
        is_large = min(len(data), data.format.n_features) > max(2 * self.recipe.keep, EXACT_WIDTH)
        return self.takes_pixels and self.is_free and is_large and data.sparse() is not None

    def probe(self, data: Dataset) -> tuple[Probe | None, IdSet]:
        """A probe for this data, and the rows that it owes anything to."""
        tiles = max(TRIAL_TILES, math.ceil(2.4 * self.probe_rank / TILE_ROWS))
        trial = data.sampled(tiles * TILE_ROWS, tiles, seed=1)
        sources = [trial.ids]

        def pilot(rows: int) -> Iterator[np.ndarray]:
            # A window costs a whole chunk, and all of them should cost little beside the fit.
            windows = max(min(rows // WINDOW_ROWS, len(data) // (8 * data.chunk_rows)), 16)
            sources.append((sample := data.sampled(rows, windows)).ids)
            return map(self.rows, sample.blocks(256))

        given = self.rows(trial.read()), self.shape(data.format), self.probe_rank, len(data)
        return choose_probe(pilot, *given), IdSet.union(sources)

    def probe_bytes(self, data: Dataset) -> int:
        """About the most that learning a probe holds."""
        width, rank = self.width(data.format), self.probe_rank
        pilot = pilot_rows(len(data) // 4, rank, width) * (
            _itemsize(data) + np.dtype(data.format.dtype).itemsize
        )
        return data.slab_bytes + width * (pilot + 4 * _itemsize(data) * max(rank, 256))

    def summarize(self, space: Eigenspace, runs: Runs, run: Dataset) -> Summary:
        """`space` and one of the `runs`."""
        wanted = self.wanted or self.recipe.keep
        if self.iterates(run) and (both := absorb_sparse(space, run.sparse(), self.recipe, wanted)):
            return Summary(both)
        if self.is_weighted:
            for block, weights in weighted_blocks(run, runs.block_rows):
                space = absorb(space, self.rows(block), self.recipe, weights)
            return Summary(space)
        return self.summarize_rows(space, runs, map(self.rows, run.blocks(runs.block_rows)))

    def summarize_rows(
        self, space: Eigenspace, runs: Runs, blocks: Iterable[np.ndarray]
    ) -> Summary:
        if runs.probe:
            return sweep(space, blocks, runs.probe, self.recipe)
        if runs.summed:
            return Summary(sum_blocks(space, blocks, self.recipe, runs.floor))
        return Summary(reduce(partial(absorb, recipe=self.recipe), blocks, space))

    def merged(self, earlier: Summary, later: Summary) -> Summary:
        return earlier.then(later, self.recipe)

    def summary_bytes(self, data: Dataset, rank: int, runs: Runs | None = None) -> int:
        width = self.width(data.format)
        if runs and runs.summed:
            return 8 * width * (width + 8)
        return width * ((self.probe_rank if runs and runs.probe else rank) * _itemsize(data) + 64)

    def task_bytes(self, data: Dataset, rank: int, runs: Runs) -> int:
        width, block = self.width(data.format), min(runs.block_rows, len(data))
        summary, height = self.summary_bytes(data, rank, runs), rank + min(block, STRAY_ROWS)
        reading = data.slab_bytes + 3 * block * data.format.row_bytes
        floats = 8 * block * width * (data.format.dtype != "uint8")
        if runs.summed:
            return 5 * summary + reading + floats
        height = height if runs.probe else rank + block
        updating = 8 * height * (width if width <= WHOLE_COLUMNS else 2 * PANEL_COLUMNS)
        sweeping = 3 * summary + floats + block * width if runs.probe else 0
        return 2 * summary + reading + updating + sweeping + 48 * min(height, width) ** 2


def weighted_blocks(run: Dataset, rows: int) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    weights = run.weights()
    for number, block in enumerate(run.blocks(rows)):
        yield block, None if weights is None else weights[number * rows : (number + 1) * rows]


def _itemsize(data: Dataset) -> int:
    return 4 if is_narrow(np.dtype(data.format.dtype)) else 8
