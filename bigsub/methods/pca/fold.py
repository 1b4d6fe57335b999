"""The fold schedule: tasks summarise runs, and their summaries are merged in a fixed tree."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from bigsub.execution.budget import Needs
from bigsub.linalg.eigenspace import Eigenspace, Recipe, merge
from bigsub.linalg.probe import Probe
from bigsub.linalg.sweep import Summary
from bigsub.linalg.sweep_sums import Sums
from bigsub.methods.method import FitContext
from bigsub.methods.pca.segments import Segment, SegmentWriter
from bigsub.methods.pca.sizing import cut_fastest, cut_runs, fold_needs, least_sealed_rows
from bigsub.methods.pca.summarizer import EXACT_WIDTH, Summarizer
from bigsub.methods.plan import Plan, Runs
from bigsub.storage.ids import IdSet
from bigsub.storage.manifest import NO_IDS
from bigsub.storage.model import Objects

T = TypeVar("T")
#: Up to this many segments are merged in two tasks, and more in tasks of half as many.
FEW_SEGMENTS = 32


@dataclass(frozen=True)
class Fold:
    ids: IdSet
    segments: tuple[Segment, ...]
    #: The merge of all segments but the `unmerged` last ones.
    sealed: Eigenspace
    #: The rows since the last segment.
    open: Eigenspace
    #: What is left of the runs that were under way.
    plan: Runs | None = None
    unmerged: int = 0
    #: While a sweep is under way, further rows since the last segment.
    sums: Sums | None = None
    #: As for a segment, of those rows and the `open` ones.
    sources: IdSet = NO_IDS
    #: That of the latest sweep, until its sums are settled.
    probe: Probe | None = None
    #: With a half-life, whether some rows arrived after later ones, and so weigh more than those.
    is_out_of_order: bool = False

    @classmethod
    def of(cls, space: Eigenspace, ids: IdSet) -> Fold:
        return cls(ids, (), space.emptied(), space)

    @property
    def rest(self) -> Summary:
        """Of the rows since the last segment."""
        return Summary(self.open, self.sums)

    @property
    def is_summing(self) -> bool:
        return self.open.scatter is not None or self.sealed.scatter is not None

    def whole(self, summarizer: Summarizer) -> Eigenspace:
        assert not self.unmerged and not self.sums
        return merge(self.sealed, self.open, summarizer.recipe)


def fold_without(fold: Fold, gone: IdSet, summarizer: Summarizer) -> Fold | None:
    """The segments that hold none of the rows that are gone. The next plan merges them again."""
    recipe, in_segments = summarizer.recipe, IdSet.union(segment.ids for segment in fold.segments)
    spared = [not (segment.ids | segment.sources) & gone for segment in fold.segments]
    if recipe.center == "fixed" and not any(spared[:1]):
        # The fixed mean came from the first rows.
        return None
    if recipe.half_life:
        # A row's weight depends on all that follow it.
        spared = list(itertools.accumulate(spared, min))
    segments, empty = tuple(itertools.compress(fold.segments, spared)), recipe.emptied(fold.open)
    ids = IdSet.union(segment.ids for segment in segments)
    if not all(spared) or not segments:
        fold = replace(fold, sealed=empty, unmerged=len(segments))
    fold, since = replace(fold, segments=segments, plan=None, probe=None), fold.ids - in_segments
    if recipe.half_life or not since or (since | fold.sources) & gone:
        return replace(fold, ids=ids, open=empty, sums=None, sources=NO_IDS)
    return replace(fold, ids=ids | since)


def empty_fold(summarizer: Summarizer, fit: FitContext) -> Fold:
    space = Eigenspace.empty(summarizer.width(fit.data.format))
    if summarizer.recipe.center == "fixed":
        runs = cut_runs(summarizer, fit.data, 0, fit.runner.budget)
        first = summarizer.rows(next(fit.data.blocks(runs.block_rows)))
        space = replace(space, mean=first.mean(axis=0, dtype=np.float64))
    return Fold.of(space, IdSet())


def plan_fold(fold: Fold, summarizer: Summarizer, fit: FitContext) -> Plan[Fold] | None:
    if not (new := fit.data.ids - fold.ids):
        merging, tasks = (
            partial(_merged, fold, summarizer, fit),
            len(in_groups(range(fold.unmerged))),
        )
        return Plan(merging, tasks=tasks) if tasks or fold.sums else None
    resumed, seen, width = Runs.resumed(fold.plan, new), len(fold.ids), len(fold.open.mean)
    # In memory, a result is often read after every few rows, and a scatter is slow to decompose.
    summing = fold.is_summing and bool(fit.objects or width <= max(EXACT_WIDTH, 2 * len(new)))
    runs = resumed or cut_fastest(
        summarizer, fit.data.select(new), seen, fit.runner.budget, summing=summing
    )
    needs = fold_needs(summarizer, fit.data.select(runs.ids), seen, runs)
    absorb = _absorb_runs if resumed or runs.probe or runs.count > 1 else _absorb_one_run

    def steps() -> Iterator[Fold]:
        for later in absorb(fold, runs, summarizer, needs, fit):
            yield later
        if runs.ids == new:
            yield from _merged(later, summarizer, fit)

    sealing = least_sealed_rows(summarizer, fit.data, runs) / (runs.run_rows * runs.joined)
    segments = fold.unmerged + runs.results // max(math.ceil(sealing), 1)
    tasks = runs.count + len(in_groups(range(segments)))
    size = 2 * summarizer.summary_bytes(fit.data, summarizer.recipe.keep, runs)
    return Plan(steps, len(runs.ids), tasks, needs=needs, checkpoint_bytes=size)


def in_groups(segments: Sequence[T]) -> list[Sequence[T]]:
    """One group for each task."""
    size = max((min(len(segments), FEW_SEGMENTS) + 1) // 2, 1)
    return [segments[start : start + size] for start in range(0, len(segments), size)]


def _absorb_runs(
    fold: Fold, runs: Runs, summarizer: Summarizer, needs: Needs, fit: FitContext
) -> Iterator[Fold]:
    task, objects = partial(summarizer.summarize, fold.open.emptied(), runs), fit.objects
    least, joined_rows = least_sealed_rows(summarizer, fit.data, runs), runs.run_rows * runs.joined
    # Such a result is a segment as it is, whoever writes it.
    whole = joined_rows if objects and runs.joined > 1 and joined_rows >= least else math.inf
    with SegmentWriter.of(summarizer, whole, fit) as writer:
        for ids, result in fit.over_runs("fit", task, runs, needs, writer.merged):
            if len(ids) >= whole:
                fold = _sealed(fold, summarizer, objects) if fold.rest.count else fold
                segments = (*fold.segments, writer.segment(result, ids, runs.sources))
                fold = replace(fold, segments=segments, unmerged=fold.unmerged + 1)
            else:
                both = summarizer.merged(fold.rest, result)
                fold = replace(fold, open=both.space, sums=both.sums)
                fold = replace(fold, sources=fold.sources | runs.sources)
            fold = replace(
                fold, ids=fold.ids | ids, plan=runs.after(fold.ids | ids), probe=runs.probe
            )
            # The last sums join the segments before them, which saves decomposing them apart.
            is_full = fold.rest.count >= least or (fold.sums and fold.unmerged and not fold.plan)
            yield (fold := _sealed(fold, summarizer, objects) if is_full else fold)


def _absorb_one_run(
    fold: Fold, runs: Runs, summarizer: Summarizer, needs: Needs, fit: FitContext
) -> Iterator[Fold]:
    """A single run goes straight into the open summary, which saves a merge and its error."""
    run = fit.data.select(runs.ids)
    fit.runner.progress("fit", 0, len(run))
    space = fit.over_run(partial(summarizer.summarize, fold.open, runs), run, needs).space
    fit.runner.progress("fit", len(run), len(run))
    fold = replace(fold, ids=fold.ids | run.ids, open=space)
    is_full = fit.objects and space.count >= least_sealed_rows(summarizer, fit.data, runs)
    yield _sealed(fold, summarizer, fit.objects) if is_full else fold


def _sealed(fold: Fold, summarizer: Summarizer, objects: Objects | None) -> Fold:
    if objects is None:
        return fold
    ids = fold.ids - IdSet.union(segment.ids for segment in fold.segments)
    segments = (*fold.segments, Segment.of(fold.rest, ids, fold.sources, objects))
    empty = summarizer.recipe.emptied(fold.open)
    fold = replace(fold, segments=segments, unmerged=fold.unmerged + 1)
    return replace(fold, open=empty, sums=None, sources=NO_IDS)


def _merged(fold: Fold, summarizer: Summarizer, fit: FitContext) -> Iterator[Fold]:
    """Workers merge the stored summaries, so that the coordinator only has to write them."""
    sealed, recipe = Summary(fold.sealed), summarizer.recipe
    if fold.unmerged and (objects := fit.objects):
        groups = in_groups(fold.segments[-fold.unmerged :])
        needs = fold_needs(summarizer, fit.data, len(fold.ids), Runs(NO_IDS, 1, 1, fold.is_summing))
        results = fit.runner.map("merge", partial(_merged_if_seen, objects, recipe), groups, needs)
        for group, merged in zip(groups, results, strict=True):
            sealed = sealed.then(merged or _read_merged(objects, recipe, group), recipe)
    if fold.unmerged or fold.sums:
        whole, rest = (summary.settled(recipe, fold.probe) for summary in (sealed, fold.rest))
        yield replace(fold, sealed=whole, open=rest, unmerged=0, sums=None, probe=None)


def _merged_if_seen(
    objects: Objects, recipe: Recipe, segments: Sequence[Segment]
) -> Summary | None:
    """A new model's folder could not be checked beforehand, and may be on the coordinator alone."""
    is_seen = (objects.folder / objects.group(segments[0].summary).key).exists()
    return _read_merged(objects, recipe, segments) if is_seen else None


def _read_merged(objects: Objects, recipe: Recipe, segments: Sequence[Segment]) -> Summary:
    summaries = (segment.read(objects) for segment in segments)
    return reduce(lambda earlier, later: earlier.then(later, recipe), summaries)
