"""Folding many small 8-bit images by their exact scatter."""

from bigsub.dataset import Dataset
from bigsub.methods.folding import Folding
from bigsub.subspace.eigenspace import Eigenspace
from bigsub.subspace.scatter import sum_blocks

#: A sweep costs about as much as a scatter of this many columns, and 6 for each component carried.
SWEEP_OVERHEAD = 200
MOST_COLUMNS = 2048
#: Fewer rows would not repay the decomposition of a scatter.
LEAST_ROWS_A_COLUMN = 4
SUMMED_ROWS = 4096


class Summing(Folding):
    def absorb_run(self, space: Eigenspace, block_rows: int, run: Dataset) -> Eigenspace:
        return sum_blocks(space, run.blocks(SUMMED_ROWS), self.recipe)

    def summary_bytes(self, data: Dataset, rank: int) -> int:
        return 8 * data.format.n_features * (data.format.n_features + 8)

    def task_bytes(self, data: Dataset, rank: int, block_rows: int) -> int:
        reading = data.slab_bytes + 4 * SUMMED_ROWS * data.format.n_features
        return 5 * self.summary_bytes(data, rank) + reading


def suits_summing(folding: Folding, data: Dataset, *, under_way: bool) -> bool:
    """Sums that are `under_way` take even a single row, and so stay exact."""
    width = data.format.n_features
    possible = folding.takes_pixels and folding.is_free and data.format.dtype == "uint8"
    small = width <= min(6 * folding.recipe.keep + SWEEP_OVERHEAD, MOST_COLUMNS)
    many = len(data) >= max(LEAST_ROWS_A_COLUMN * width, SUMMED_ROWS)
    return possible and small and (many or under_way)
