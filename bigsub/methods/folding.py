"""What a task of the fold schedule computes: the eigenspace of one run of images."""

from dataclasses import dataclass

import numpy as np

from bigsub.dataset import Dataset, ImageFormat
from bigsub.subspace.eigenspace import Eigenspace, Recipe, absorb, is_narrow
from bigsub.subspace.stack import PANEL_COLUMNS, WHOLE_COLUMNS

#: Up to this many columns, every direction is carried and the result is exact.
EXACT_WIDTH = 256
LEAST_SPARE = 40


def components_carried(k: int, spare: int | None, width: int) -> int:
    if spare is None:
        spare = width if width <= EXACT_WIDTH else max(k // 2, LEAST_SPARE)
    return min(k + spare, width)


@dataclass(frozen=True)
class Folding:
    recipe: Recipe
    #: The block size that the user fixed, if any.
    block_rows: int | None = None

    def width(self, stored: ImageFormat) -> int:
        """The length of the rows that are absorbed."""
        return stored.n_features

    def rows(self, block: np.ndarray) -> np.ndarray:
        """The rows that are absorbed for these images."""
        return block

    def absorb(self, space: Eigenspace, block: np.ndarray) -> Eigenspace:
        return absorb(space, self.rows(block), self.recipe)

    def absorb_run(self, space: Eigenspace, block_rows: int, run: Dataset) -> Eigenspace:
        for block in run.blocks(block_rows):
            space = self.absorb(space, block)
        return space

    def summary_bytes(self, data: Dataset, rank: int) -> int:
        width = self.width(data.format)
        return width * (rank * (4 if is_narrow(np.dtype(data.format.dtype)) else 8) + 64)

    def task_bytes(self, data: Dataset, rank: int, block_rows: int) -> int:
        width, height = self.width(data.format), rank + block_rows
        panel = 8 * height * (width if width <= WHOLE_COLUMNS else 2 * PANEL_COLUMNS)
        reading = data.slab_bytes + 3 * block_rows * data.format.row_bytes
        return 2 * self.summary_bytes(data, rank) + panel + reading + 48 * min(height, width) ** 2
