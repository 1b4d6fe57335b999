"""PCA: its settings, its state, and the choice of what to do next."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from bigsub.errors import InputError, check_choice
from bigsub.linalg.certificate import ErrorBound
from bigsub.linalg.eigenspace import Center, Eigenspace, Recipe, decomposed, is_narrow, merge
from bigsub.methods.method import FitContext, Method, check_shared_settings
from bigsub.methods.pca.eigenfaces import Eigenfaces, describe_spectrum, eigenfaces
from bigsub.methods.pca.fold import Fold, empty_fold, fold_without, plan_fold
from bigsub.methods.pca.recognising import begins_with
from bigsub.methods.pca.refinement import Goal, Refinement, plan_pass
from bigsub.methods.pca.stream import plan_stream
from bigsub.methods.pca.summarizer import Summarizer, components_carried
from bigsub.methods.plan import Plan
from bigsub.methods.projection import Projection
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.model import Objects

Schedule = Callable[[Fold, Summarizer, FitContext], Plan[Fold] | None]


@dataclass(frozen=True)
class PcaState:
    fold: Fold
    #: Holds for exactly the rows of `fold`, and so goes when more arrive.
    refinement: Refinement | None = None
    #: What it had learnt from other data, which came before these rows and cannot be read again.
    base: Eigenspace | None = None

    @property
    def ids(self) -> IdSet:
        return self.fold.ids

    @property
    def summaries(self) -> tuple[str, ...]:
        names = (name for segment in self.fold.segments for name in (segment.summary, segment.sums))
        return tuple(filter(None, names))

    def space(self, summarizer: Summarizer) -> Eigenspace:
        own = self.refinement.space if self.refinement else self.fold.whole(summarizer)
        return merge(self.base, own, summarizer.recipe) if self.base else own

    def plan(
        self, summarizer: Summarizer, goal: Goal, fit: FitContext, schedule: Schedule = plan_fold
    ) -> Plan[PcaState] | None:
        if self.base and fit.refine:
            raise InputError(
                f"`refine` must read all of a model's images, and {self.base.count:,} of this "
                "one's came from other data. Leave it out."
            )
        fold, has_gone = self.fold, bool(self.fold.ids - fit.data.ids)
        if has_gone and self.refinement and not fold.is_summing:
            # No later pass could regain what the last one found.
            fold = Fold.of(self.refinement.space, fold.ids)
        if summarizer.recipe.half_life and (new := fit.data.ids - fold.ids):
            fold = replace(fold, is_out_of_order=fold.is_out_of_order or new.start < fold.ids.stop)
        if fold.is_out_of_order and (goal.tolerance or goal.passes):
            raise InputError(
                "With a half-life, `refine` and `tolerance` need the images to be learnt in the "
                "order of the data, and here some would follow later ones. Fit a new model."
            )
        if plan := schedule(fold, summarizer, fit):
            return plan.map(partial(PcaState, base=self.base))
        if not (goal.tolerance or goal.passes):
            return None
        if has_gone or self.base:
            goal.require(self.space(summarizer))
            return None
        begun = self.refinement or Refinement(decomposed(self.space(summarizer)))
        further = plan_pass(begun, goal, summarizer, fit)
        return further.map(partial(PcaState, self.fold)) if further else None

    @classmethod
    def upon(cls, base: Eigenspace, summarizer: Summarizer) -> PcaState:
        return cls(Fold.of(summarizer.recipe.emptied(base), IdSet()), base=base)

    def without(self, gone: IdSet, summarizer: Summarizer) -> PcaState | None:
        if fold := fold_without(self.fold, gone, summarizer):
            return PcaState(fold, base=self.base)
        return self.upon(self.base, summarizer) if self.base else None

    def detached(self, summarizer: Summarizer) -> PcaState:
        fold = Fold.of(self.fold.whole(summarizer), self.ids)
        return replace(self, fold=replace(fold, is_out_of_order=self.fold.is_out_of_order))


@dataclass(frozen=True)
class Pca(Method[PcaState]):
    name, title = "pca", "Eigenfaces"
    state_type, projection_type = PcaState, Eigenfaces

    n_components: int = 100
    center: Center = "running"
    spare: int | None = None
    block_size: int | None = None
    half_life: float | None = None
    whiten: bool = False
    schedule: Literal["fold", "stream"] = "fold"
    tolerance: float | None = None

    def __post_init__(self) -> None:
        check_shared_settings(self)
        check_choice("center", self.center, get_args(Center))
        check_choice("schedule", self.schedule, ("fold", "stream"))

    def summarizer(self, width: int, passes: int = 0) -> Summarizer:
        refines = bool(passes or self.tolerance)
        keep = components_carried(self.n_components, self.spare, width, refines=refines)
        return Summarizer(
            Recipe(keep, self.center, self.half_life), self.block_size, self.n_components
        )

    def space(self, state: PcaState) -> Eigenspace:
        return state.space(self.summarizer(len(state.fold.open.mean)))

    def plan(self, state: PcaState | None, fit: FitContext) -> Plan[PcaState] | None:
        summarizer = self.summarizer(fit.data.format.n_features, fit.refine)
        state = state or PcaState(empty_fold(summarizer, fit))
        schedule = plan_stream if self.schedule == "stream" else plan_fold
        return state.plan(summarizer, self.goal(fit.refine), fit, schedule)

    def goal(self, passes: int = 0) -> Goal:
        def certify(space: Eigenspace) -> ErrorBound:
            return eigenfaces(space, self.n_components, whiten=False, narrow=False).bound

        return Goal(self.n_components, self.tolerance, passes, certify)

    def finish(self, state: PcaState, fit: FitContext, previous: Projection | None) -> Eigenfaces:
        return self.eigenfaces(state, fit.data.format)

    def eigenfaces(self, state: PcaState, stored: ImageFormat) -> Eigenfaces:
        narrow = is_narrow(np.dtype(stored.dtype))
        return eigenfaces(self.space(state), self.n_components, whiten=self.whiten, narrow=narrow)

    def without(self, state: PcaState, gone: IdSet, fit: FitContext) -> PcaState | None:
        return state.without(gone, self.summarizer(fit.data.format.n_features))

    def continued(self, state: PcaState, fit: FitContext) -> PcaState:
        summarizer = self.summarizer(len((base := self.space(state)).mean))
        if begins_with(base, summarizer.recipe, fit):
            raise InputError(
                f"This model has learnt from the first {base.count:,} of these images already, and "
                "they would count twice. Give only new images, or a new folder for a new model."
            )
        return PcaState.upon(base, summarizer)

    def inherited(self, state: PcaState) -> int:
        return state.base.count if state.base else 0

    def objects_used(self, state: PcaState) -> tuple[str, ...]:
        return state.summaries

    def detached(self, state: PcaState, objects: Objects) -> PcaState:
        return state.detached(self.summarizer(len(state.fold.open.mean)))

    def unused_settings(self) -> dict[str, str]:
        return {}

    @staticmethod
    def describe(summary: dict[str, Any]) -> Iterable[str]:
        return describe_spectrum(summary, "variance")
