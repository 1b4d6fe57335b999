"""The fold schedule: tasks summarise runs, and the coordinator merges the summaries in order."""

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
from bigsub.methods.method import FitContext
from bigsub.methods.pca.sizing import cut_fastest, cut_runs, fold_needs, least_sealed_rows
from bigsub.methods.pca.summarizer import ScatterSummarizer, Summarizer
from bigsub.methods.plan import Plan, Runs
from bigsub.storage.ids import Id, IdSet
from bigsub.storage.model import Objects

T = TypeVar("T")
#: Up to this many segments are merged in two tasks, and more in tasks of half as many.
FEW_SEGMENTS = 32


@dataclass(frozen=True)
class Segment:
    """Consecutive runs whose summary is stored, so that a removal elsewhere leaves it be."""

    ids: IdSet
    summary: Id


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

    @classmethod
    def of(cls, space: Eigenspace, ids: IdSet) -> Fold:
        return cls(ids, (), space.emptied(), space)

    @property
    def is_summing(self) -> bool:
        return self.open.scatter is not None or self.sealed.scatter is not None

    def whole(self, summarizer: Summarizer) -> Eigenspace:
        assert not self.unmerged
        return merge(self.sealed, self.open, summarizer.recipe)


def fold_without(fold: Fold, gone: IdSet, summarizer: Summarizer) -> Fold | None:
    """The segments that hold none of the rows that are gone. The next plan merges them again."""
    recipe, in_segments = summarizer.recipe, IdSet.union(segment.ids for segment in fold.segments)
    spared = [not segment.ids & gone for segment in fold.segments]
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
    if recipe.half_life or not fold.open.count or (fold.ids - in_segments) & gone:
        return replace(fold, ids=ids, segments=segments, open=empty, plan=None)
    return replace(fold, ids=ids | (fold.ids - in_segments), segments=segments, plan=None)


def empty_fold(summarizer: Summarizer, fit: FitContext) -> Fold:
    space = Eigenspace.empty(summarizer.width(fit.data.format))
    if summarizer.recipe.center == "fixed":
        runs = cut_runs(summarizer, fit.data, 0, fit.runner.budget)
        first = summarizer.rows(next(fit.data.blocks(runs.block_rows)))
        space = replace(space, mean=first.mean(axis=0, dtype=np.float64))
    return Fold.of(space, IdSet())


def plan_fold(fold: Fold, summarizer: Summarizer, fit: FitContext) -> Plan[Fold] | None:
    if not (new := fit.data.ids - fold.ids):
        tasks = len(in_groups(range(fold.unmerged)))
        return Plan(partial(_merged, fold, summarizer, fit), tasks=tasks) if tasks else None
    resumed, seen = Runs.resumed(fold.plan, new), len(fold.ids)
    runs = resumed or cut_fastest(
        summarizer, fit.data.select(new), seen, fit.runner.budget, summing=fold.is_summing
    )
    chosen = ScatterSummarizer(summarizer.recipe) if runs.summed else summarizer
    needs = fold_needs(chosen, fit.data.select(runs.ids), seen, runs.block_rows)
    absorb = _absorb_runs if resumed or runs.count > 1 else _absorb_one_run

    def steps() -> Iterator[Fold]:
        for later in absorb(fold, runs, chosen, needs, fit):
            yield later
        if runs.ids == new:
            yield from _merged(later, summarizer, fit)

    segments = runs.count // max(math.ceil(least_sealed_rows(chosen, fit.data) / runs.run_rows), 1)
    tasks = runs.count + len(in_groups(range(fold.unmerged + segments)))
    size = 2 * chosen.summary_bytes(fit.data, chosen.recipe.keep)
    return Plan(steps, len(runs.ids), tasks, needs=needs, checkpoint_bytes=size)


def _absorb_runs(
    fold: Fold, runs: Runs, summarizer: Summarizer, needs: Needs, fit: FitContext
) -> Iterator[Fold]:
    task = partial(summarizer.absorb_run, fold.open.emptied(), runs.block_rows)
    for ids, summary in fit.over_runs("fit", task, runs, needs):
        space, done = merge(fold.open, summary, summarizer.recipe), fold.ids | ids
        fold = replace(fold, ids=done, open=space, plan=runs.after(done))
        yield (fold := _seal_if_full(fold, summarizer, fit))


def _absorb_one_run(
    fold: Fold, runs: Runs, summarizer: Summarizer, needs: Needs, fit: FitContext
) -> Iterator[Fold]:
    """A single run goes straight into the open summary, which saves a merge and its error."""
    run = fit.data.select(runs.ids)
    fit.runner.progress("fit", 0, len(run))
    space = fit.over_run(partial(summarizer.absorb_run, fold.open, runs.block_rows), run, needs)
    fit.runner.progress("fit", len(run), len(run))
    yield _seal_if_full(replace(fold, ids=fold.ids | run.ids, open=space), summarizer, fit)


def _seal_if_full(fold: Fold, summarizer: Summarizer, fit: FitContext) -> Fold:
    if fit.objects is None or fold.open.count < least_sealed_rows(summarizer, fit.data):
        return fold
    ids = fold.ids - IdSet.union(segment.ids for segment in fold.segments)
    segment = Segment(ids, fit.objects.write(fold.open))
    segments, empty = (*fold.segments, segment), summarizer.recipe.emptied(fold.open)
    return replace(fold, segments=segments, unmerged=fold.unmerged + 1, open=empty)


def in_groups(segments: Sequence[T]) -> list[Sequence[T]]:
    """One group for each task."""
    size = max((min(len(segments), FEW_SEGMENTS) + 1) // 2, 1)
    return [segments[start : start + size] for start in range(0, len(segments), size)]


def _merged(fold: Fold, summarizer: Summarizer, fit: FitContext) -> Iterator[Fold]:
    """Workers merge the stored summaries, so that the coordinator only has to write them."""
    if not (fold.unmerged and fit.objects):
        return
    groups = in_groups([segment.summary for segment in fold.segments[-fold.unmerged :]])
    sealed, recipe = fold.sealed, summarizer.recipe
    task = partial(_merged_if_seen, fit.objects, recipe)
    results = fit.runner.map(task, groups, fold_needs(summarizer, fit.data, sealed.count, 1))
    for group, merged in zip(groups, results, strict=True):
        sealed = merge(sealed, merged or _read_merged(fit.objects, recipe, group), recipe)
    yield replace(fold, sealed=sealed, unmerged=0)


def _merged_if_seen(objects: Objects, recipe: Recipe, names: Sequence[str]) -> Eigenspace | None:
    """A new model's folder could not be checked beforehand, and may be on the coordinator alone."""
    is_seen = (objects.folder / objects.group(names[0]).key).exists()
    return _read_merged(objects, recipe, names) if is_seen else None


def _read_merged(objects: Objects, recipe: Recipe, names: Sequence[str]) -> Eigenspace:
    return reduce(partial(merge, recipe=recipe), (objects.read(name, Eigenspace) for name in names))
