"""What a task of the fold schedule computes: the eigenspace of one run of images."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import ClassVar

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb, is_narrow
from bigsub.linalg.scatter import sum_blocks
from bigsub.linalg.stack import PANEL_COLUMNS, WHOLE_COLUMNS
from bigsub.linalg.sweep import absorb_blocks
from bigsub.storage.image_format import ImageFormat

#: Up to this many columns, every direction is carried and the result is exact.
EXACT_WIDTH = 256
LEAST_SPARE = 40
#: Runs with fewer rows and fewer values get the full update, which is quick there and loses least.
LEAST_SWEEP_ROWS = 8192
LEAST_SWEEP_VALUES = 1 << 26
#: A sweep converts a whole block at once, which wider rows would make too large.
MOST_SWEEP_COLUMNS = 1 << 16
#: A sweep costs about as much as a scatter of this many columns, and 6 for each component carried.
SWEEP_OVERHEAD = 200
MOST_COLUMNS = 2048
#: Fewer rows would not repay the decomposition of a scatter.
LEAST_ROWS_A_COLUMN = 4
SUMMED_ROWS = 4096


def usual_spare(k: int) -> int:
    return max(2 * k // 3, LEAST_SPARE)


def components_carried(k: int, spare: int | None, width: int) -> int:
    if spare is None:
        spare = width if width <= EXACT_WIDTH else usual_spare(k)
    return min(k + spare, width)


@dataclass(frozen=True)
class Summarizer:
    recipe: Recipe
    #: The block size that the user fixed, if any.
    block_rows: int | None = None
    #: Whether the rows that are absorbed are the images themselves.
    takes_pixels: ClassVar[bool] = True

    @property
    def is_free(self) -> bool:
        """A block size asks for the paper's update, and only that update weighs rows."""
        return self.block_rows is None and self.recipe.half_life is None

    def shape(self, stored: ImageFormat) -> tuple[int, ...]:
        """The shape of the rows that are absorbed."""
        return stored.shape

    def width(self, stored: ImageFormat) -> int:
        return math.prod(self.shape(stored))

    def rows(self, block: np.ndarray) -> np.ndarray:
        """The rows that are absorbed for these images."""
        return block

    def sweeps(self, data: Dataset, block_rows: int) -> bool:
        """Whether a run of this data is worth sweeping."""
        keep, width = self.recipe.keep, self.width(data.format)
        least = min(LEAST_SWEEP_ROWS, max(LEAST_SWEEP_VALUES // width, min(16 * keep, 4096)))
        wide = keep + block_rows < width <= MOST_SWEEP_COLUMNS
        return wide and self.is_free and len(data) >= least

    def absorb_run(self, space: Eigenspace, block_rows: int, run: Dataset) -> Eigenspace:
        return self.absorb_rows(space, map(self.rows, run.blocks(block_rows)), block_rows, run)

    def absorb_rows(
        self, space: Eigenspace, blocks: Iterable[np.ndarray], block_rows: int, run: Dataset
    ) -> Eigenspace:
        if self.sweeps(run, block_rows):
            return absorb_blocks(space, blocks, self.recipe, (len(run), *self.shape(run.format)))
        return reduce(partial(absorb, recipe=self.recipe), blocks, space)

    def summary_bytes(self, data: Dataset, rank: int) -> int:
        return self.width(data.format) * (rank * _itemsize(data) + 64)

    def task_bytes(self, data: Dataset, rank: int, block_rows: int) -> int:
        width, height = self.width(data.format), rank + block_rows
        working = 8 * height * (width if width <= WHOLE_COLUMNS else 2 * PANEL_COLUMNS)
        if self.sweeps(data, block_rows):
            working = max(working, _itemsize(data) * width * (6 * rank + 3 * block_rows // 2))
        reading = data.slab_bytes + 3 * block_rows * data.format.row_bytes
        return 2 * self.summary_bytes(data, rank) + working + reading + 48 * min(height, width) ** 2


def _itemsize(data: Dataset) -> int:
    return 4 if is_narrow(np.dtype(data.format.dtype)) else 8


class ScatterSummarizer(Summarizer):
    def absorb_run(self, space: Eigenspace, block_rows: int, run: Dataset) -> Eigenspace:
        return sum_blocks(space, run.blocks(SUMMED_ROWS), self.recipe)

    def summary_bytes(self, data: Dataset, rank: int) -> int:
        return 8 * data.format.n_features * (data.format.n_features + 8)

    def task_bytes(self, data: Dataset, rank: int, block_rows: int) -> int:
        reading = data.slab_bytes + 4 * SUMMED_ROWS * data.format.n_features
        return 5 * self.summary_bytes(data, rank) + reading


def suits_summing(summarizer: Summarizer, data: Dataset, *, under_way: bool) -> bool:
    """Sums that are `under_way` take even a single row, and so stay exact."""
    width = data.format.n_features
    possible = summarizer.takes_pixels and summarizer.is_free and data.format.dtype == "uint8"
    small = width <= min(6 * summarizer.recipe.keep + SWEEP_OVERHEAD, MOST_COLUMNS)
    many = len(data) >= max(LEAST_ROWS_A_COLUMN * width, SUMMED_ROWS)
    return possible and small and (many or under_way)
