"""What a fit would do, worked out without reading an image."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigsub.dataset import Dataset
from bigsub.engine import kernel_stream, stream
from bigsub.engine.budget import BASELINE_BYTES, Needs
from bigsub.engine.ccipca import CcipcaSettings
from bigsub.engine.job import Job
from bigsub.engine.pca import PcaState
from bigsub.engine.plan import Plan, fold_needs, least_sealed_rows, plan_fastest, plan_fold
from bigsub.engine.registry import State
from bigsub.engine.segments import in_groups
from bigsub.errors import InputError
from bigsub.methods.discriminant import IcdcaSettings
from bigsub.methods.folding import Folding
from bigsub.methods.kpca import KpcaSettings
from bigsub.methods.shelves import NO_SLOT, Layout, assign
from bigsub.methods.supervision import Supervision
from bigsub.subspace.kernels import Anchors, Kernel
from bigsub.subspace.landmarks import Landmarks


@dataclass(frozen=True)
class Preview:
    schedule: str
    #: The new rows. Refining, rebuilding or redoing what a removal touched adds to all of these.
    rows: int
    tasks: int
    bytes_to_read: int
    #: For a worker with one thread.
    worker_bytes: int
    coordinator_bytes: int
    checkpoint_bytes: int


def preview(settings: Any, state: State | None, job: Job) -> Preview:
    new = job.data.select(job.data.ids - state.ids) if state else job.data
    seen, width = len(job.data) - len(new), new.format.n_features
    if not len(new):
        return _preview("fold", new, 0, 0, Needs(0, 0), 0)
    if isinstance(settings, IcdcaSettings):
        return _of_sets(settings, new, job)
    if isinstance(settings, CcipcaSettings):
        raise InputError("CCIPCA takes one image after another, so there is no plan to show.")
    if not isinstance(settings, KpcaSettings):
        folding = settings.folding(width)
        if settings.schedule == "stream":
            return _streamed(folding, new, seen, job)
        summing = isinstance(state, PcaState) and state.fold.is_summing
        plan = plan_fastest(folding, new, seen, job.runner.budget, summing=summing)
        return _folded(plan.applied_to(folding), new, seen, job, plan)
    if settings.is_exact(len(job.data), width):
        return _exact(settings, new, seen, job)
    count, zero = settings.landmark_count(width), np.float32(0)
    points = np.broadcast_to(zero, (count, width))
    anchors = Anchors(Kernel(settings.kernel), points[0], points, points[:, 0])
    landmarks = Landmarks(anchors, np.broadcast_to(zero, (count, count)), 0.0)
    result = _folded(settings.folding(landmarks), new, seen, job)
    return replace(result, checkpoint_bytes=result.checkpoint_bytes + landmarks.nbytes)


def _folded(
    folding: Folding, new: Dataset, seen: int, job: Job, plan: Plan | None = None
) -> Preview:
    plan = plan or plan_fold(folding, new, seen, job.runner.budget)
    needs = fold_needs(folding, new, seen, plan.block_rows)
    job.runner.budget.require(needs)
    runs = math.ceil(len(new) / plan.run_rows)
    segments = runs // math.ceil(least_sealed_rows(folding, job.data) / plan.run_rows)
    tasks, size = (
        runs + len(in_groups(range(segments))),
        folding.summary_bytes(new, folding.recipe.keep),
    )
    return _preview("fold", new, tasks, len(new), needs, 2 * size)


def _streamed(folding: Folding, new: Dataset, seen: int, job: Job) -> Preview:
    plan = stream.plan_stream(folding, new, seen, job.runner.budget)
    passes = 2 * stream.tile_count(new.format.n_features)
    tasks = passes * math.ceil(len(new) / plan.run_rows)
    needs, size = (
        fold_needs(folding, new, seen, plan.run_rows),
        folding.summary_bytes(new, folding.recipe.keep),
    )
    return _preview("stream", new, tasks, passes * len(new), needs, size)


def _exact(settings: KpcaSettings, new: Dataset, seen: int, job: Job) -> Preview:
    recipe = settings.recipe(len(job.data))
    plan = kernel_stream.plan_stream(new, recipe, settings.block_size)
    needs = kernel_stream.stream_needs(plan, Kernel(settings.kernel), recipe, job.data)
    job.runner.budget.require(needs)
    olds, rows = range(seen, len(job.data), plan.run_rows), min(plan.run_rows, len(new))
    tasks = sum(1 + kernel_stream.tile_count(old, rows, new.format.n_features) for old in olds)
    size = 8 * min(recipe.keep, len(job.data)) * len(job.data)
    return _preview("stream", new, tasks, sum(olds) + tasks * rows, needs, size)


def _of_sets(settings: IcdcaSettings, new: Dataset, job: Job) -> Preview:
    width = new.format.n_features
    sets, layout = (
        Supervision.empty().told(job.data.ids, job.data.labels(), job.links).sets(),
        Layout.of(width),
    )
    slots = assign(np.full(len(sets), NO_SLOT), sets, layout)
    touched = slots[job.data.ids.positions(new.ids).array()]
    touched = touched[touched != NO_SLOT]
    result, means = _folded(settings.within_folding(width), new, 0, job), 8 * width
    return replace(
        result,
        tasks=len(np.unique(touched // layout.shelf)),
        bytes_to_read=len(touched) * new.format.row_bytes,
        worker_bytes=result.worker_bytes + 3 * means * min(layout.shelf, len(np.unique(slots))),
        checkpoint_bytes=result.checkpoint_bytes // 2 + 25 * len(sets),
    )


def _preview(
    schedule: str, new: Dataset, tasks: int, rows_read: int, needs: Needs, checkpoint: int
) -> Preview:
    worker, coordinator = BASELINE_BYTES + needs.task, BASELINE_BYTES + needs.coordinator
    read = rows_read * new.format.row_bytes
    return Preview(schedule, len(new), tasks, read, worker, coordinator, checkpoint)
