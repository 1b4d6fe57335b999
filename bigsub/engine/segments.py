"""Stored summaries of runs. Workers merge them, so that the coordinator only has to write them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import TypeVar

from bigsub.engine.job import Job
from bigsub.engine.plan import fold_needs
from bigsub.ids import IdSet
from bigsub.methods.folding import Folding
from bigsub.storage.folder import Id
from bigsub.storage.model import Objects
from bigsub.subspace.eigenspace import Eigenspace, Recipe, merge

T = TypeVar("T")

#: Up to this many segments are merged in two tasks, and more in tasks of half as many.
FEW_SEGMENTS = 32


@dataclass(frozen=True)
class Segment:
    """Consecutive runs whose summary is stored, so that a removal elsewhere leaves it be."""

    ids: IdSet
    summary: Id


def in_groups(segments: Sequence[T]) -> list[Sequence[T]]:
    """One group for each task."""
    size = max((min(len(segments), FEW_SEGMENTS) + 1) // 2, 1)
    return [segments[start : start + size] for start in range(0, len(segments), size)]


def merge_segments(
    space: Eigenspace, segments: Sequence[Segment], folding: Folding, job: Job
) -> Eigenspace:
    """`space`, followed by the segments."""
    assert job.objects is not None
    groups = in_groups([segment.summary for segment in segments])
    task = partial(_merged_if_seen, job.objects, folding.recipe)
    needs = fold_needs(folding, job.data, space.count, 1)
    for group, merged in zip(groups, job.runner.map(task, groups, needs), strict=True):
        space = merge(space, merged or _merged(job.objects, folding.recipe, group), folding.recipe)
    return space


def _merged_if_seen(objects: Objects, recipe: Recipe, names: Sequence[str]) -> Eigenspace | None:
    """A new model's folder could not be checked beforehand, and may be on the coordinator alone."""
    is_seen = objects.folder.exists(objects.group(names[0]).key)
    return _merged(objects, recipe, names) if is_seen else None


def _merged(objects: Objects, recipe: Recipe, names: Sequence[str]) -> Eigenspace:
    return reduce(partial(merge, recipe=recipe), (objects.read(name, Eigenspace) for name in names))
