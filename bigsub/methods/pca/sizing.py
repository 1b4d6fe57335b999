"""Choosing a way to summarise rows, and cutting them into runs and blocks.

No choice here depends on the number of workers.
"""

import math
from dataclasses import replace

from bigsub.data.dataset import Dataset
from bigsub.execution.budget import Budget, Needs
from bigsub.linalg.scatter import least_variance
from bigsub.linalg.sweep_sums import swept_rows
from bigsub.methods.pca.summarizer import LEAST_SWEEP_ROWS, Summarizer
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
#: There are more runs only if they are this many times as long as a summary.
MERGE_SHARE = 24
#: Runs grow to a segment before there are more than the first, and beyond it before the second.
MANY_RUNS, MOST_RUNS, MOST_SEGMENTS_A_RUN = 64, 1024, 8
#: Workers merge runs until they fill a segment, or the coordinator gets only so many results.
MANY_RESULTS, MOST_JOINED = 64, 16
#: Each result can be a checkpoint, so there are at least so many.
FEW_RESULTS = 8
#: Stored summaries take one part in this many of the size of the images.
SUMMARY_SHARE = 32
#: Fewer values are summarised again in less than a second.
LEAST_SEGMENT_VALUES = 1 << 26
#: A sweep's sums merge at almost no cost, so its runs can be short.
SWEPT_RUN_ROWS = 4096
#: A sweep of bytes costs about as much as a scatter of this many columns, and 6 for each direction.
SWEEP_OVERHEAD = 200
MOST_SUMMED_COLUMNS = 2048
#: Fewer rows would not repay the decomposition of a scatter.
LEAST_ROWS_A_COLUMN, SUMMED_ROWS = 4, 4096
#: Short rows are summed in blocks of so many values, which stay in the cache. The very shortest
#: get fewer, because a longer sum would round by more than the certificate allows.
SUMMED_VALUES = 1 << 17


def cut_fastest(
    summarizer: Summarizer, data: Dataset, seen: int, budget: Budget, *, summing: bool = False
) -> Runs:
    """The runs of the fastest way that suits the data and fits. The model may be `summing`."""

    def fits(runs: Runs) -> bool:
        return budget.fits(fold_needs(summarizer, data, seen, runs))

    if summarizer.iterates(data):
        return replace(cut_runs(summarizer, data, seen, budget), run_rows=len(data))
    if _suits_summing(summarizer, data, under_way=summing):
        width = data.format.n_features
        block = max(SUMMED_VALUES // max(width, 16) // 64 * 64, SUMMED_ROWS * (width > 128))
        runs = cut_evenly(summarizer, data, Runs(data.ids, 0, block, summed=True))
        if fits(runs) and (floor := _floor(summarizer, data)) is not None:
            return replace(runs, floor=floor)
    if summarizer.sweeps(data) and budget.fits(Needs(summarizer.probe_bytes(data), 0)):
        probe, sources = summarizer.probe(data)
        runs = Runs(data.ids, 0, swept_rows(data.format.row_bytes), probe=probe, sources=sources)
        if probe and fits(runs):
            return cut_evenly(summarizer, data, runs)
    return cut_runs(summarizer, data, seen, budget)


def cut_runs(summarizer: Summarizer, data: Dataset, seen: int, budget: Budget) -> Runs:
    """The runs in which the full update adds `data` to a model of `seen` rows."""
    n, runs = len(data), Runs(data.ids, 0, usual_block_rows(summarizer, data.format))
    if summarizer.block_rows is None:
        runs = replace(runs, block_rows=n if n <= ONE_BLOCK_ROWS else min(runs.block_rows, n))
        while runs.block_rows > LEAST_BLOCK_ROWS and not budget.fits(
            fold_needs(summarizer, data, seen, runs)
        ):
            runs = replace(runs, block_rows=max(runs.block_rows // 2, LEAST_BLOCK_ROWS))
    return cut_evenly(summarizer, data, runs)


def usual_block_rows(summarizer: Summarizer, stored: ImageFormat) -> int:
    if summarizer.block_rows:
        return summarizer.block_rows
    keep, width = summarizer.recipe.keep, summarizer.width(stored)
    block = max(BLOCK_ROWS, 48 * round(keep / 32))
    if width > keep + block:
        return block
    # With few columns the update takes a block's exact scatter, so long blocks are cheapest.
    return max(block, 8 * width, (1 << 20) // width, min(32 * width, (1 << 25) // width))


def segment_rows(summarizer: Summarizer, data: Dataset, runs: Runs) -> int:
    """How many rows make a summary worth storing."""
    summary = summarizer.summary_bytes(data, summarizer.recipe.keep, runs)
    least = LEAST_SEGMENT_VALUES // data.format.n_features
    return max(SUMMARY_SHARE * summary // data.format.row_bytes, least)


def least_sealed_rows(summarizer: Summarizer, data: Dataset, runs: Runs) -> float:
    """Runs are evened out, and so may fall a little short of a segment."""
    return 0.9 * segment_rows(summarizer, data, runs)


def fold_needs(summarizer: Summarizer, data: Dataset, seen: int, runs: Runs) -> Needs:
    rank = min(summarizer.recipe.keep, seen + len(data))
    summary = summarizer.summary_bytes(data, rank, runs)
    # The coordinator holds the sealed and the open summary, and merges or writes a third.
    held = max(4 * summary, summarizer.probe_bytes(data) if runs.probe else 0)
    return Needs(held, summarizer.task_bytes(data, rank, runs) + summary)


def cut_evenly(summarizer: Summarizer, data: Dataset, runs: Runs) -> Runs:
    """The same way and blocks, in runs of a length that suits this data."""
    n, segment = len(data), segment_rows(summarizer, data, runs)
    longest = min(max(math.ceil(n / MOST_RUNS), segment), MOST_SEGMENTS_A_RUN * segment)
    if runs.probe:
        rows = min(max(math.ceil(n / MANY_RUNS), SWEPT_RUN_ROWS), longest, math.ceil(n / 2))
        rows = max(rows, data.chunk_rows)
    else:
        rows = _merged_run_rows(summarizer, data, runs, longest)
    wanted = max(least_sealed_rows(summarizer, data, runs), n // MANY_RESULTS)
    # Whoever merges them may hold them all, and has only the memory of a task.
    keep = summarizer.recipe.keep
    room = summarizer.task_bytes(data, keep, runs) // summarizer.summary_bytes(data, keep, runs)
    joined = min(math.ceil(wanted / rows), n // rows // FEW_RESULTS, MOST_JOINED, room)
    return replace(runs, run_rows=rows, joined=max(joined, 1))


def _merged_run_rows(summarizer: Summarizer, data: Dataset, runs: Runs, longest: int) -> int:
    """For the ways whose summaries take some work to merge."""
    n, keep, width = len(data), summarizer.recipe.keep, data.format.n_features
    # A merge of scatters loses nothing, so even a short job is worth sharing out.
    values = LEAST_RUN_VALUES // (64 if runs.summed else max(keep // 128, 1))
    least = max(LEAST_RUN_ROWS, values // width, 3 * keep, data.chunk_rows)
    ample = max(MERGE_SHARE * (width if runs.summed else keep), LEAST_RUN_VALUES // width)
    count = RUNS_WANTED if n >= RUNS_WANTED * max(LEAST_SWEEP_ROWS, 48 * keep) else 2
    count = max(count, min(n // ample, MANY_RUNS))
    count = math.ceil(n / max(least, min(math.ceil(n / count), longest)))
    # An even number of equal runs leaves no core of a small machine idle.
    even = math.ceil(n / (count + count % 2 if count > 1 else 1))
    # A chunk that two runs share is decoded by both.
    step = (
        (data.chunk_rows if 2 * data.chunk_rows <= even else 1) if runs.summed else runs.block_rows
    )
    return step * math.ceil(even / step)


def _suits_summing(summarizer: Summarizer, data: Dataset, *, under_way: bool) -> bool:
    """Sums that are `under_way` take even a single row, and so stay exact."""
    width, most = data.format.n_features, MOST_SUMMED_COLUMNS
    if len(data.format.shape) > 1:
        # Sweeps are nearly exact on pictures, but not on the flat spectra of embeddings.
        most = min(6 * summarizer.recipe.keep + SWEEP_OVERHEAD, most)
    many = len(data) >= max(LEAST_ROWS_A_COLUMN * width, SUMMED_ROWS)
    return summarizer.takes_pixels and summarizer.is_free and width <= most and (many or under_way)


def _floor(summarizer: Summarizer, data: Dataset) -> float | None:
    """Sums of bytes are exact, and a few more rows can do no harm in float64."""
    k = min(summarizer.wanted or summarizer.recipe.keep, data.format.n_features)
    if data.format.dtype == "uint8" or len(data) < SUMMED_ROWS:
        return 0.0
    return least_variance(data.sampled(2 * k + 64, 4).read(), k)
