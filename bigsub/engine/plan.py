"""Cutting rows into runs and blocks. No choice here depends on the number of workers."""

import math
from dataclasses import dataclass, replace

from bigsub.dataset import Dataset, ImageFormat
from bigsub.engine.budget import Budget, Needs
from bigsub.ids import IdSet
from bigsub.methods.folding import LEAST_SWEEP_ROWS, Folding
from bigsub.methods.summing import Summing, suits_summing
from bigsub.subspace.sweep_sums import TILE_ROWS

BLOCK_ROWS = 288
#: So few rows are absorbed at once, which cuts off least.
ONE_BLOCK_ROWS = 1024
LEAST_BLOCK_ROWS = 8
#: A run is long enough to dwarf its merge and the cost of a task.
LEAST_RUN_ROWS = 2048
LEAST_RUN_VALUES = 1 << 25
RUNS_WANTED = 4
#: Past so many, runs get longer, so that one coordinator can keep up with as many workers.
MANY_RUNS = 64
MOST_SEGMENTS_A_RUN = 8
#: Stored summaries take one part in this many of the size of the images.
SUMMARY_SHARE = 32
#: Fewer values are summarised again in less than a second.
LEAST_SEGMENT_VALUES = 1 << 26


@dataclass(frozen=True)
class Plan:
    """The rows still to absorb. Kept in checkpoints, so that a restart cuts them the same way."""

    ids: IdSet
    run_rows: int
    block_rows: int
    summed: bool = False

    def applied_to(self, folding: Folding) -> Folding:
        return Summing(folding.recipe) if self.summed else folding


def plan_fastest(
    folding: Folding, data: Dataset, seen: int, budget: Budget, *, summing: bool
) -> Plan:
    """A plan that sums the scatter where that pays and fits. The model may be `summing` already."""
    # Sums choose their own blocks. Short ones here keep the runs equal.
    sums = Summing(folding.recipe, BLOCK_ROWS)
    if suits_summing(folding, data, under_way=summing) and budget.fits(
        fold_needs(sums, data, seen, BLOCK_ROWS)
    ):
        return replace(plan_fold(sums, data, seen, budget), summed=True)
    return plan_fold(folding, data, seen, budget)


def plan_fold(folding: Folding, data: Dataset, seen: int, budget: Budget) -> Plan:
    """The plan for adding `data` to a model of `seen` rows."""
    n, keep, block = len(data), folding.recipe.keep, usual_block_rows(folding, data.format)
    if folding.block_rows is None:
        block = n if n <= ONE_BLOCK_ROWS else min(block, n)
        while block > LEAST_BLOCK_ROWS and not budget.fits(fold_needs(folding, data, seen, block)):
            block = max(block // 2, LEAST_BLOCK_ROWS)

    least = max(
        LEAST_RUN_ROWS, LEAST_RUN_VALUES // data.format.n_features, 3 * keep, data.chunk_rows
    )
    # An even number of equal runs leaves no core of a small machine idle.
    count = RUNS_WANTED if n >= RUNS_WANTED * max(LEAST_SWEEP_ROWS, 48 * keep) else 2
    segment = segment_rows(folding, data)
    longest = min(max(n // MANY_RUNS, segment), MOST_SEGMENTS_A_RUN * segment)
    count = math.ceil(n / max(least, min(math.ceil(n / count), longest)))
    even = math.ceil(n / (count + count % 2 if count > 1 else 1))
    return Plan(data.ids, block * math.ceil(even / block), block)


def usual_block_rows(folding: Folding, stored: ImageFormat) -> int:
    if folding.block_rows:
        return folding.block_rows
    keep, width = folding.recipe.keep, folding.width(stored)
    block = max(BLOCK_ROWS, TILE_ROWS * round(1.5 * keep / TILE_ROWS))
    if width > keep + block:
        return block
    # With few columns the update takes a block's exact scatter, so long blocks are cheapest.
    return max(block, 8 * width, (1 << 20) // width, min(32 * width, (1 << 25) // width))


def segment_rows(folding: Folding, data: Dataset) -> int:
    """How many rows make a summary worth storing."""
    summary = folding.summary_bytes(data, folding.recipe.keep)
    least = LEAST_SEGMENT_VALUES // data.format.n_features
    return max(SUMMARY_SHARE * summary // data.format.row_bytes, least)


def least_sealed_rows(folding: Folding, data: Dataset) -> float:
    """Runs are evened out, and so may fall a little short of a segment."""
    return 0.9 * segment_rows(folding, data)


def fold_needs(folding: Folding, data: Dataset, seen: int, block_rows: int) -> Needs:
    rank = min(folding.recipe.keep, seen + len(data))
    summary = folding.summary_bytes(data, rank)
    task = folding.task_bytes(data, rank, min(block_rows, len(data)))
    # The coordinator holds the sealed and the open summary, and merges or writes a third.
    return Needs(coordinator=4 * summary, task=task + summary)
