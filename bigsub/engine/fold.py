"""The fold schedule: tasks summarise runs, and the coordinator merges the summaries in order."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigsub.engine.job import Job
from bigsub.engine.plan import Plan, fold_needs, least_sealed_rows, plan_fastest, plan_fold
from bigsub.engine.segments import Segment, merge_segments
from bigsub.ids import IdSet
from bigsub.methods.folding import Folding
from bigsub.subspace.eigenspace import Eigenspace, merge


@dataclass(frozen=True)
class Fold:
    ids: IdSet
    segments: tuple[Segment, ...]
    #: The merge of all segments but the `unmerged` last ones.
    sealed: Eigenspace
    #: The rows since the last segment.
    open: Eigenspace
    plan: Plan | None = None
    unmerged: int = 0

    @classmethod
    def of(cls, space: Eigenspace, ids: IdSet) -> Fold:
        return cls(ids, (), space.emptied(), space)

    @property
    def uses(self) -> tuple[str, ...]:
        return tuple(segment.summary for segment in self.segments)

    @property
    def is_summing(self) -> bool:
        return self.open.scatter is not None or self.sealed.scatter is not None

    def whole(self, folding: Folding) -> Eigenspace:
        assert not self.unmerged
        return merge(self.sealed, self.open, folding.recipe)


def fold_without(fold: Fold, gone: IdSet, folding: Folding) -> Fold | None:
    """The segments that hold none of the rows that are gone. `catch_up` merges them again."""
    recipe, in_segments = folding.recipe, IdSet.union(segment.ids for segment in fold.segments)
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


def empty_fold(folding: Folding, job: Job) -> Fold:
    space = Eigenspace.empty(folding.width(job.data.format))
    if folding.recipe.center == "fixed":
        plan = plan_fold(folding, job.data, 0, job.runner.budget)
        first = folding.rows(next(job.data.blocks(plan.block_rows)))
        space = replace(space, mean=first.mean(axis=0, dtype=np.float64))
    return Fold.of(space, IdSet())


def catch_up(fold: Fold, folding: Folding, job: Job) -> Iterator[Fold]:
    """The states on the way to having absorbed all of the job's data."""
    while new := job.data.ids - fold.ids:
        if fold.plan is not None and not fold.plan.ids - new:
            states = _follow(fold, fold.plan, fold.plan.applied_to(folding), job)
        else:
            data, budget = job.data.select(new), job.runner.budget
            plan = plan_fastest(folding, data, len(fold.ids), budget, summing=fold.is_summing)
            take = _follow if len(new) > plan.run_rows else _extend
            states = take(fold, plan, plan.applied_to(folding), job)
        for fold in states:
            yield fold
    if fold.unmerged:
        sealed = merge_segments(fold.sealed, fold.segments[-fold.unmerged :], folding, job)
        yield replace(fold, sealed=sealed, unmerged=0)


def _follow(fold: Fold, plan: Plan, folding: Folding, job: Job) -> Iterator[Fold]:
    needs = fold_needs(folding, job.data.select(plan.ids), len(fold.ids), plan.block_rows)
    task = partial(folding.absorb_run, fold.open.emptied(), plan.block_rows)
    for ids, summary in job.over_runs("fit", task, plan.ids, plan.run_rows, needs):
        plan = replace(plan, ids=plan.ids - ids)
        space = merge(fold.open, summary, folding.recipe)
        fold = replace(fold, ids=fold.ids | ids, open=space, plan=plan if plan.ids else None)
        fold = _seal_if_full(fold, folding, job)
        yield fold


def _extend(fold: Fold, plan: Plan, folding: Folding, job: Job) -> Iterator[Fold]:
    """A single run goes straight into the open summary, which saves a merge and its error."""
    run = job.data.select(plan.ids)
    task = partial(folding.absorb_run, fold.open, plan.block_rows)
    job.progress("fit", 0, len(run))
    space = job.over_run(task, run, fold_needs(folding, run, len(fold.ids), plan.block_rows))
    job.progress("fit", len(run), len(run))
    yield _seal_if_full(replace(fold, ids=fold.ids | run.ids, open=space), folding, job)


def _seal_if_full(fold: Fold, folding: Folding, job: Job) -> Fold:
    if job.objects is None or fold.open.count < least_sealed_rows(folding, job.data):
        return fold
    ids = fold.ids - IdSet.union(segment.ids for segment in fold.segments)
    segment = Segment(ids, job.objects.write(fold.open))
    segments, empty = (*fold.segments, segment), folding.recipe.emptied(fold.open)
    return replace(fold, segments=segments, unmerged=fold.unmerged + 1, open=empty)
