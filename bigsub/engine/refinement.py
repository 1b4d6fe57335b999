"""Further passes over the data, each of which brings an eigenspace closer to the batch one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce

from bigsub.dataset import Dataset
from bigsub.engine.budget import Needs
from bigsub.engine.job import Job
from bigsub.engine.plan import Plan, fold_needs, plan_fold
from bigsub.methods.folding import Folding
from bigsub.subspace.eigenspace import Eigenspace
from bigsub.subspace.refine import Sketch, refined, sketch


@dataclass(frozen=True)
class Refinement:
    space: Eigenspace
    passes: int = 0
    #: The pass under way: what is left of it, and the sketch so far.
    plan: Plan | None = None
    sketch: Sketch | None = None


def refine(state: Refinement, folding: Folding, job: Job) -> Iterator[Refinement]:
    """The states on the way to `job.refine` passes."""
    while state.passes < job.refine:
        plan = state.plan or plan_fold(folding, job.data, 0, job.runner.budget)
        needs = fold_needs(folding, job.data, 0, plan.block_rows)
        # Sketches are float64, where a basis is usually float32.
        needs = Needs(2 * needs.coordinator, 2 * needs.task)
        task = partial(_sketch_run, folding, state.space, plan.block_rows)
        for ids, later in job.over_runs("refine", task, plan.ids, plan.run_rows, needs):
            whole = state.sketch.then(later, folding.recipe) if state.sketch else later
            plan = replace(plan, ids=plan.ids - ids)
            if plan.ids:
                state = replace(state, plan=plan, sketch=whole)
            else:
                state = Refinement(refined(state.space, whole), state.passes + 1)
            yield state


def _sketch_run(folding: Folding, space: Eigenspace, block_rows: int, run: Dataset) -> Sketch:
    recipe = folding.recipe
    sketches = (sketch(space, folding.rows(block), recipe) for block in run.blocks(block_rows))
    return reduce(lambda earlier, later: earlier.then(later, recipe), sketches)
