"""Further passes over the data: whether to make one, with which directions, and how for PCA."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import starmap

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.errors import InputError
from bigsub.execution.budget import Needs
from bigsub.linalg.certificate import ErrorBound
from bigsub.linalg.eigenspace import Eigenspace, is_narrow
from bigsub.linalg.sketch import BLUR_UNITS, Directions, Refined, Sketch, refined, sketch
from bigsub.linalg.update import EPS32
from bigsub.messages import counted, percent
from bigsub.methods.method import FitContext
from bigsub.methods.pca.sizing import cut_evenly, cut_runs
from bigsub.methods.pca.summarizer import EXACT_WIDTH, Summarizer, ample_spare, weighted_blocks
from bigsub.methods.plan import Plan, Runs
from bigsub.storage.ids import IdSet

LEAST_TRIALS = 112
#: For a tolerance, V grows to so many directions for each component, or to the second number.
MOST_GROWTH, LEAST_ROOM = 10, 1024
#: Passes for a tolerance end after so many, or when three in a row leave this share of the error.
MOST_PASSES, STALLED = 12, 0.9
#: Without a tolerance, float32 serves if it blurs no variance by more than this.
USUAL_BLUR = 1e-3
#: What landmarks miss is bounded again, in larger tiles than the first pass can afford.
MISSED_TILE_ROWS = 1024


@dataclass(frozen=True)
class Goal:
    k: int
    tolerance: float | None
    passes: int
    #: The certificate of the model that an estimate would give.
    certify: Callable[[Eigenspace], ErrorBound]
    #: The flatter the spectrum beyond V, the more Gaussian rows it takes to bound it.
    least_trials: int = LEAST_TRIALS

    def require(self, space: Eigenspace) -> None:
        """Of rows that cannot be read again."""
        if self.tolerance and (error := self.certify(space).worst) > self.tolerance:
            raise self.missed(error, "because the earlier rows cannot be read again")

    def missed(self, error: float, why: str) -> InputError:
        assert self.tolerance
        reached = f"only to within {percent(error)}" if error < math.inf else "not at all"
        return InputError(
            f"The variances could be certified {reached}, and not to {percent(self.tolerance)}, "
            f"{why}. The model is as it was. Give a larger `tolerance`."
        )


@dataclass(frozen=True)
class Setup:
    """Of one pass: the components and the Gaussian rows that it uses, and its precision."""

    rank: int
    trials: int
    dtype: str


@dataclass(frozen=True)
class Refinement:
    space: Eigenspace
    passes: int = 0
    #: The pass under way: what is left of it, and the sketch so far.
    plan: Runs | None = None
    sketch: Sketch | None = None
    setup: Setup | None = None
    #: Directions that the last pass found lacking, for the next.
    lacking: np.ndarray | None = None
    #: The largest certified error of a variance, after each pass.
    errors: tuple[float, ...] = ()

    def next(self, goal: Goal, *, narrow: bool) -> Refinement | None:
        """Set up for another pass, unless the goal is met. `narrow` allows float32."""
        errors, tolerance = self.errors, goal.tolerance
        if self.passes >= goal.passes or not self._can_gain():
            if (
                not tolerance
                or (error := (errors or [goal.certify(self.space).worst])[-1]) <= tolerance
            ):
                return None
            patience = 1 if self.space.missed else 3
            has_stalled = len(errors) > patience and error > STALLED * errors[-1 - patience]
            if has_stalled or len(errors) >= MOST_PASSES or not len(self.space.basis):
                why = f"after {counted(self.passes, 'further pass', 'further passes')}"
                raise goal.missed(error, why + ", as landmarks miss some" * bool(self.space.missed))
        return (
            self
            if self.setup
            else replace(self, plan=None, sketch=None, setup=self._setup(goal, narrow))
        )

    def directions(self) -> Directions:
        setup = self.setup
        assert setup
        return Directions.of(self.space, setup.rank, self.lacking, setup.trials, setup.dtype)

    def after(self, result: Refined, goal: Goal) -> Refinement:
        space, error = result.space, goal.certify(result.space).worst
        goes_on = self.passes + 1 < goal.passes or error > (goal.tolerance or math.inf)
        room = max(MOST_GROWTH * goal.k, LEAST_ROOM) if goal.tolerance else 2 * _usual_rank(goal.k)
        lacking = result.lacking()[: max(room - len(space.basis), 0)] if goes_on else None
        return Refinement(space, self.passes + 1, lacking=lacking, errors=(*self.errors, error))

    def _can_gain(self) -> bool:
        """With nothing cut off or rounded in float32, the result is the batch one already."""
        space = self.space
        is_exact = not space.dropped and space.rounding <= 1e-9 * space.column_scatter.sum()
        return bool(len(space.basis) and (space.missed or not is_exact))

    def _setup(self, goal: Goal, narrow: bool) -> Setup:
        space, values = self.space, self.space.eigenvalues
        rank = len(values) if self.passes or space.dropped else _usual_rank(goal.k)
        # Directions that rounding has swamped would only repeat the strong ones.
        rank = min(max(min(rank, int(np.sum(values > 4 * space.rounding))), goal.k), len(values))
        width, trace = len(space.mean), float(space.column_scatter.sum())
        more = 0 if self.lacking is None else len(self.lacking)
        trials = max(goal.least_trials, (rank + more) // 3) if space.dropped or self.passes else 0
        blur = 2 * BLUR_UNITS * EPS32 * math.sqrt(trace / values[min(goal.k, rank) - 1])
        allowed = goal.tolerance / 2 if goal.tolerance else USUAL_BLUR
        single = narrow and width > EXACT_WIDTH and 1e-20 < trace < 1e30 and len(self.errors) < 3
        return Setup(rank, trials, "float32" if single and blur < allowed else "float64")


def _usual_rank(k: int) -> int:
    return k + ample_spare(k)


def plan_pass(
    state: Refinement, goal: Goal, summarizer: Summarizer, fit: FitContext
) -> Plan[Refinement] | None:
    data, recipe = fit.data, summarizer.recipe
    is_sparse = summarizer.iterates(data)
    narrow = is_narrow(np.dtype(data.format.dtype)) and not is_sparse
    if (begun := state.next(goal, narrow=narrow)) is None:
        return None
    directions, free = begun.directions(), replace(summarizer, block_rows=None)
    runs = begun.plan or _cut(free, fit, is_sparse=is_sparse)
    size = 8 * directions.rows.size
    blocks = free.task_bytes(data, 0, replace(runs, block_rows=min(runs.block_rows, 1024)))
    needs = Needs(7 * size, blocks + (3 + runs.joined * fit.runner.budget.remote) * size)
    then = partial(Sketch.then, recipe=recipe)

    def steps() -> Iterator[Refinement]:
        task = partial(_sketch_run, free, directions, begun.space.mean, runs.block_rows)
        whole = begun.sketch
        for ids, later in fit.over_runs("refine", task, runs, needs, then):
            whole = then(whole, later) if whole else later
            if left := runs.after(IdSet.span(0, ids.stop)):
                yield replace(begun, plan=left, sketch=whole)
        assert whole
        yield begun.after(refined(begun.space, directions, whole, recipe), goal)

    return Plan(steps, len(runs.ids), runs.count, needs=needs, checkpoint_bytes=4 * size)


def _cut(summarizer: Summarizer, fit: FitContext, *, is_sparse: bool) -> Runs:
    runs = cut_runs(summarizer, fit.data, 0, fit.runner.budget)
    runs = cut_evenly(summarizer, fit.data, replace(runs, block_rows=min(runs.block_rows, 4096)))
    return replace(runs, run_rows=len(fit.data), joined=1) if is_sparse else runs


def _sketch_run(
    summarizer: Summarizer, directions: Directions, mean: np.ndarray, block_rows: int, run: Dataset
) -> Sketch:
    recipe = summarizer.recipe
    if directions.rows.dtype == np.float64 and summarizer.iterates(run):
        return sketch(directions, mean, run.sparse(), recipe)

    def of_block(block: np.ndarray, weights: np.ndarray | None) -> Sketch:
        found = sketch(directions, mean, rows := summarizer.rows(block), recipe, weights)
        return replace(found, missed=summarizer.missed_norm(block, rows, MISSED_TILE_ROWS))

    add = partial(Sketch.then, recipe=recipe, in_place=True)
    whole = reduce(add, starmap(of_block, weighted_blocks(run, block_rows)))
    return replace(whole, cross=whole.cross.astype(directions.rows.dtype, copy=False))
