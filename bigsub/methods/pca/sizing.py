"""Cutting rows into runs and blocks. No choice here depends on the number of workers."""

import math
from dataclasses import replace

from bigsub.data.dataset import Dataset
from bigsub.execution.budget import Budget, Needs
from bigsub.linalg.sweep_sums import TILE_ROWS
from bigsub.methods.pca.summarizer import (
    LEAST_SWEEP_ROWS,
    ScatterSummarizer,
    Summarizer,
    suits_summing,
)
from bigsub.methods.plan import Runs
from bigsub.storage.image_format import ImageFormat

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


def cut_fastest(
    summarizer: Summarizer, data: Dataset, seen: int, budget: Budget, *, summing: bool
) -> Runs:
    """Runs that sum the scatter where that pays and fits. The model may be `summing` already."""
    # Sums choose their own blocks. Short ones here keep the runs equal.
    sums = ScatterSummarizer(summarizer.recipe, BLOCK_ROWS)
    if suits_summing(summarizer, data, under_way=summing) and budget.fits(
        fold_needs(sums, data, seen, BLOCK_ROWS)
    ):
        return replace(cut_runs(sums, data, seen, budget), summed=True)
    return cut_runs(summarizer, data, seen, budget)


def cut_runs(summarizer: Summarizer, data: Dataset, seen: int, budget: Budget) -> Runs:
    """The runs for adding `data` to a model of `seen` rows."""
    n, keep, block = len(data), summarizer.recipe.keep, usual_block_rows(summarizer, data.format)
    if summarizer.block_rows is None:
        block = n if n <= ONE_BLOCK_ROWS else min(block, n)
        while block > LEAST_BLOCK_ROWS and not budget.fits(
            fold_needs(summarizer, data, seen, block)
        ):
            block = max(block // 2, LEAST_BLOCK_ROWS)

    least = max(
        LEAST_RUN_ROWS, LEAST_RUN_VALUES // data.format.n_features, 3 * keep, data.chunk_rows
    )
    # An even number of equal runs leaves no core of a small machine idle.
    count = RUNS_WANTED if n >= RUNS_WANTED * max(LEAST_SWEEP_ROWS, 48 * keep) else 2
    segment = segment_rows(summarizer, data)
    longest = min(max(n // MANY_RUNS, segment), MOST_SEGMENTS_A_RUN * segment)
    count = math.ceil(n / max(least, min(math.ceil(n / count), longest)))
    even = math.ceil(n / (count + count % 2 if count > 1 else 1))
    return Runs(data.ids, block * math.ceil(even / block), block)


def usual_block_rows(summarizer: Summarizer, stored: ImageFormat) -> int:
    if summarizer.block_rows:
        return summarizer.block_rows
    keep, width = summarizer.recipe.keep, summarizer.width(stored)
    block = max(BLOCK_ROWS, TILE_ROWS * round(1.5 * keep / TILE_ROWS))
    if width > keep + block:
        return block
    # With few columns the update takes a block's exact scatter, so long blocks are cheapest.
    return max(block, 8 * width, (1 << 20) // width, min(32 * width, (1 << 25) // width))


def segment_rows(summarizer: Summarizer, data: Dataset) -> int:
    """How many rows make a summary worth storing."""
    summary = summarizer.summary_bytes(data, summarizer.recipe.keep)
    least = LEAST_SEGMENT_VALUES // data.format.n_features
    return max(SUMMARY_SHARE * summary // data.format.row_bytes, least)


def least_sealed_rows(summarizer: Summarizer, data: Dataset) -> float:
    """Runs are evened out, and so may fall a little short of a segment."""
    return 0.9 * segment_rows(summarizer, data)


def fold_needs(summarizer: Summarizer, data: Dataset, seen: int, block_rows: int) -> Needs:
    rank = min(summarizer.recipe.keep, seen + len(data))
    summary = summarizer.summary_bytes(data, rank)
    task = summarizer.task_bytes(data, rank, min(block_rows, len(data)))
    # The coordinator holds the sealed and the open summary, and merges or writes a third.
    return Needs(coordinator=4 * summary, task=task + summary)
