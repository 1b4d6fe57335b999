"""All that PCA has learnt, and its next pass over the data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from bigsub.data.dataset import Dataset
from bigsub.data.weights import Weighted, Weights
from bigsub.errors import InputError
from bigsub.linalg.eigenspace import Eigenspace, decomposed, merge
from bigsub.methods.method import FitContext
from bigsub.methods.pca.fold import Fold, fold_without, plan_fold
from bigsub.methods.pca.preparation import Preparation
from bigsub.methods.pca.refinement import Goal, Refinement, plan_pass
from bigsub.methods.pca.summarizer import Summarizer
from bigsub.methods.plan import Plan
from bigsub.storage.ids import IdSet

Schedule = Callable[[Fold, Summarizer, FitContext], Plan[Fold] | None]


@dataclass(frozen=True)
class PcaState:
    fold: Fold
    #: Holds for exactly the rows of `fold`, and so goes when more arrive. Its units are exact.
    refinement: Refinement | None = None
    #: What it had learnt from other data, which came before these rows and cannot be read again.
    base: Eigenspace | None = None
    preparation: Preparation | None = None
    #: Of the rows that can be read, so that they can be learnt again without their file.
    weights: Weights | None = None
    #: The components that a share of the variance has been found to need.
    room: int = 0

    @property
    def ids(self) -> IdSet:
        return self.fold.ids

    @property
    def summaries(self) -> tuple[str, ...]:
        names = (name for segment in self.fold.segments for name in (segment.summary, segment.sums))
        return tuple(filter(None, names))

    @property
    def is_under_way(self) -> bool:
        return bool(self.fold.plan or self.fold.unmerged or self.fold.sums)

    def can_reread(self, data: Dataset) -> bool:
        return not (self.base or self.ids - data.ids)

    def exact_preparation(self, summarizer: Summarizer) -> Preparation | None:
        return self.preparation and self.preparation.exact(self.fold.whole(summarizer)).in_double()

    def space(self, summarizer: Summarizer) -> Eigenspace:
        own = self.refinement.space if self.refinement else self.fold.whole(summarizer)
        if self.preparation and not self.refinement:
            own = self.preparation.finished(own)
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
        if has_gone and self.refinement and not (fold.is_summing or self.preparation):
            # No later pass could regain what the last one found.
            fold = Fold.of(self.refinement.space, fold.ids)
        if summarizer.recipe.half_life and (new := fit.data.ids - fold.ids):
            fold = replace(fold, is_out_of_order=fold.is_out_of_order or new.start < fold.ids.stop)
        if fold.is_out_of_order and (goal.tolerance or goal.passes):
            raise InputError(
                "With a half-life, `refine` and `tolerance` need the images to be learnt in the "
                "order of the data, and here some would follow later ones. Fit a new model."
            )
        if plan := schedule(fold, summarizer, self._as_absorbed(fit, self.preparation)):
            return plan.map(lambda later: replace(self, fold=later, refinement=None))
        if not (goal.tolerance or goal.passes):
            return None
        if has_gone or self.base:
            goal.require(self.space(summarizer))
            return None
        begun = self.refinement or Refinement(decomposed(self.space(summarizer)))
        fit = self._as_absorbed(fit, self.exact_preparation(summarizer))
        further = plan_pass(begun, goal, summarizer, fit)
        return further.map(lambda later: replace(self, refinement=later)) if further else None

    @classmethod
    def upon(cls, base: Eigenspace, summarizer: Summarizer) -> PcaState:
        return cls(Fold.of(summarizer.recipe.emptied(base), IdSet()), base=base)

    def without(self, gone: IdSet, summarizer: Summarizer) -> PcaState | None:
        if fold := fold_without(self.fold, gone, summarizer):
            return replace(self, fold=fold, refinement=None)
        return replace(self.upon(self.base, summarizer), room=self.room) if self.base else None

    def detached(self, summarizer: Summarizer) -> PcaState:
        fold = Fold.of(self.fold.whole(summarizer), self.ids)
        return replace(self, fold=replace(fold, is_out_of_order=self.fold.is_out_of_order))

    def _as_absorbed(self, fit: FitContext, preparation: Preparation | None) -> FitContext:
        if self.weights:
            fit = replace(fit, data=Weighted.of(fit.data, self.weights.of(fit.data.ids)))
        if preparation:
            # The tasks' hashes would not be those of the rows.
            fit = replace(fit, data=preparation.applied(fit.data), row_hashes=None)
        return fit
