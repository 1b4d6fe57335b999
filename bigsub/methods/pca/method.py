"""PCA: its settings, its state, and the choice of what to do next."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from bigsub.errors import check_choice
from bigsub.linalg.eigenspace import Center, Eigenspace, Recipe, decomposed, is_narrow
from bigsub.methods.method import FitContext, Method, check_shared_settings
from bigsub.methods.pca.eigenfaces import Eigenfaces, describe_spectrum, eigenfaces
from bigsub.methods.pca.fold import Fold, empty_fold, fold_without, plan_fold
from bigsub.methods.pca.refinement import Refinement, plan_pass
from bigsub.methods.pca.stream import plan_stream
from bigsub.methods.pca.summarizer import Summarizer, components_carried
from bigsub.methods.plan import Plan
from bigsub.methods.projection import Projection
from bigsub.storage.ids import IdSet
from bigsub.storage.model import Objects

Schedule = Callable[[Fold, Summarizer, FitContext], Plan[Fold] | None]


@dataclass(frozen=True)
class PcaState:
    fold: Fold
    #: Holds for exactly the rows of `fold`, and so goes when more arrive.
    refinement: Refinement | None = None

    @property
    def ids(self) -> IdSet:
        return self.fold.ids

    @property
    def summaries(self) -> tuple[str, ...]:
        names = (name for segment in self.fold.segments for name in (segment.summary, segment.sums))
        return tuple(filter(None, names))

    def space(self, summarizer: Summarizer) -> Eigenspace:
        return self.refinement.space if self.refinement else self.fold.whole(summarizer)

    def plan(
        self, summarizer: Summarizer, fit: FitContext, schedule: Schedule = plan_fold
    ) -> Plan[PcaState] | None:
        if plan := schedule(self.fold, summarizer, fit):
            return plan.map(PcaState)
        passes = self.refinement.passes if self.refinement else 0
        # With nothing cut off, the result is the batch one already.
        if passes >= fit.refine or not (space := self.space(summarizer)).dropped:
            return None
        begun = self.refinement or Refinement(decomposed(space))
        return plan_pass(begun, summarizer, fit).map(partial(PcaState, self.fold))

    def without(self, gone: IdSet, summarizer: Summarizer) -> PcaState | None:
        fold = fold_without(self.fold, gone, summarizer)
        return PcaState(fold) if fold else None

    def detached(self, summarizer: Summarizer) -> PcaState:
        return PcaState(Fold.of(self.space(summarizer), self.ids))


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

    def __post_init__(self) -> None:
        check_shared_settings(self)
        check_choice("center", self.center, get_args(Center))
        check_choice("schedule", self.schedule, ("fold", "stream"))

    def summarizer(self, width: int) -> Summarizer:
        keep = components_carried(self.n_components, self.spare, width)
        return Summarizer(
            Recipe(keep, self.center, self.half_life), self.block_size, self.n_components
        )

    def space(self, state: PcaState) -> Eigenspace:
        return state.space(self.summarizer(len(state.fold.open.mean)))

    def plan(self, state: PcaState | None, fit: FitContext) -> Plan[PcaState] | None:
        summarizer = self.summarizer(fit.data.format.n_features)
        state = state or PcaState(empty_fold(summarizer, fit))
        return state.plan(summarizer, fit, plan_stream if self.schedule == "stream" else plan_fold)

    def finish(self, state: PcaState, fit: FitContext, previous: Projection | None) -> Eigenfaces:
        narrow = is_narrow(np.dtype(fit.data.format.dtype))
        return eigenfaces(self.space(state), self.n_components, whiten=self.whiten, narrow=narrow)

    def without(self, state: PcaState, gone: IdSet, fit: FitContext) -> PcaState | None:
        return state.without(gone, self.summarizer(fit.data.format.n_features))

    def objects_used(self, state: PcaState) -> tuple[str, ...]:
        return state.summaries

    def detached(self, state: PcaState, objects: Objects) -> PcaState:
        return state.detached(self.summarizer(len(state.fold.open.mean)))

    def unused_settings(self) -> dict[str, str]:
        return {}

    @staticmethod
    def describe(summary: dict[str, Any]) -> Iterable[str]:
        return describe_spectrum(summary, "variance")
