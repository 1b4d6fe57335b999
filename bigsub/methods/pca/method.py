"""PCA: its settings, and the choice of what to do next."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, Self, get_args

import numpy as np

from bigsub.data.weights import NO_WEIGHTS, Weights
from bigsub.errors import InputError, TooLittleError, check_choice
from bigsub.linalg.certificate import ErrorBound
from bigsub.linalg.eigenspace import Center, Eigenspace, Recipe, decomposed, is_narrow
from bigsub.messages import note, setting
from bigsub.methods.method import FitContext, Method, check_shared_settings
from bigsub.methods.pca.eigenfaces import Eigenfaces, describe_spectrum, eigenfaces
from bigsub.methods.pca.fold import Fold, empty_fold, plan_fold
from bigsub.methods.pca.preparation import Preparation
from bigsub.methods.pca.recognising import begins_with
from bigsub.methods.pca.refinement import Goal
from bigsub.methods.pca.state import PcaState
from bigsub.methods.pca.stream import plan_stream
from bigsub.methods.pca.summarizer import Summarizer, components_carried
from bigsub.methods.plan import Plan
from bigsub.methods.projection import Projection
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.model import Objects

#: For a share of the variance, so many components are expected at first.
FIRST_ROOM = 128


@dataclass(frozen=True)
class Pca(Method[PcaState]):
    name, title = "pca", "Eigenfaces"
    state_type, projection_type = PcaState, Eigenfaces
    takes_share = True

    #: A number, or the share of the variance that they are to hold.
    n_components: int | float = 100
    center: Center = "running"
    spare: int | None = None
    block_size: int | None = None
    half_life: float | None = None
    whiten: bool = False
    schedule: Literal["fold", "stream"] = "fold"
    tolerance: float | None = None
    standardize: bool = False
    missing: Literal["error", "impute"] = "error"
    #: Where a stored model finds the weights of new rows.
    weights: str | None = None

    def __post_init__(self) -> None:
        check_shared_settings(replace(self, n_components=1) if self.share else self)
        check_choice("center", self.center, get_args(Center))
        check_choice("schedule", self.schedule, ("fold", "stream"))
        check_choice("missing", self.missing, ("error", "impute"))
        if self.missing == "impute" and self.center == "fixed":
            raise InputError(f"`missing` does not apply to {setting('center', self.center)}.")
        if self.standardize and self.center != "running":
            raise InputError(f"`standardize` does not apply to {setting('center', self.center)}.")

    @property
    def share(self) -> float | None:
        is_share = isinstance(self.n_components, Real) and 0 < float(self.n_components) < 1
        return float(self.n_components) if is_share else None

    @property
    def prepares(self) -> bool:
        return self.standardize or self.missing == "impute"

    def summarizer(self, width: int, passes: int = 0, room: int = 0) -> Summarizer:
        k = min(room or FIRST_ROOM, width) if self.share else int(self.n_components)
        keep = components_carried(k, self.spare, width, refines=bool(passes or self.tolerance))
        return Summarizer(Recipe(keep, self.center, self.half_life), self.block_size, k)

    def summarizer_of(self, state: PcaState, passes: int = 0) -> Summarizer:
        summarizer = self.summarizer(len(state.fold.open.mean), passes, state.room)
        return replace(summarizer, is_weighted=bool(state.weights))

    def space(self, state: PcaState) -> Eigenspace:
        return state.space(self.summarizer_of(state))

    def plan(self, state: PcaState | None, fit: FitContext) -> Plan[PcaState] | None:
        state = self._weighted(state or self._begun(fit), fit)
        if state.weights and not (
            state.weights.values.any() or state.ids - fit.data.ids or state.base
        ):
            raise TooLittleError("The weights are all zero.")
        for name, value in ("schedule", "stream"), ("center", "fixed"):
            if state.weights and getattr(self, name) == value:
                raise InputError(f"Weights do not apply to {setting(name, value)}.")
        state = self._roomy(self._prepared(state, fit), fit)
        summarizer = self.summarizer_of(state, fit.refine)
        schedule = plan_stream if self.schedule == "stream" else plan_fold
        return state.plan(summarizer, self.goal(fit.refine, summarizer.wanted), fit, schedule)

    def goal(self, passes: int = 0, room: int | None = None) -> Goal:
        def certify(space: Eigenspace) -> ErrorBound:
            return eigenfaces(space, self._count(space), whiten=False, narrow=False).bound

        return Goal(room or math.ceil(self.n_components), self.tolerance, passes, certify)

    def begins_with(self, fewer: Self) -> bool:
        return True

    def finish(self, state: PcaState, fit: FitContext, previous: Projection | None) -> Eigenfaces:
        return self.eigenfaces(state, fit.data.format)

    def eigenfaces(self, state: PcaState, stored: ImageFormat) -> Eigenfaces:
        narrow, space = is_narrow(np.dtype(stored.dtype)), self.space(state)
        exact = state.exact_preparation(self.summarizer_of(state)) or Preparation()
        faces = exact.faces(
            space, self._count(space), narrow=narrow, impute=self.missing == "impute"
        )
        if self.share and space.dropped and (held := faces.variance_shares.sum()) < self.share:
            note(f"The components hold only {held:.1%}, as earlier rows cannot be read again.")
        return replace(faces, whiten=self.whiten)

    def without(self, state: PcaState, gone: IdSet, fit: FitContext) -> PcaState | None:
        # A preparation owes something to rows all over the data.
        later = None if self.prepares else state.without(gone, self.summarizer_of(state))
        if not (weights := state.weights):
            return later
        weights = Weights(kept := weights.ids & fit.data.ids, weights.of(kept))
        return replace(later or self._begun(fit), weights=weights)

    def continued(self, state: PcaState, fit: FitContext) -> PcaState:
        if self.prepares:
            return super().continued(state, fit)
        base, summarizer = self.space(state), self.summarizer_of(state)
        weights = state.weights.of(state.ids) if state.weights and not state.base else None
        if begins_with(base, summarizer.recipe, fit, weights):
            raise InputError(
                f"This model has learnt from the first {base.count:,} of these images already, and "
                "they would count twice. Give only new images, or a new folder for a new model."
            )
        return replace(PcaState.upon(base, summarizer), room=state.room)

    def inherited(self, state: PcaState) -> int:
        return state.base.count if state.base else 0

    def objects_used(self, state: PcaState) -> tuple[str, ...]:
        return state.summaries

    def detached(self, state: PcaState, objects: Objects) -> PcaState:
        return state.detached(self.summarizer_of(state))

    def unused_settings(self) -> dict[str, str]:
        return {}

    @staticmethod
    def describe(summary: dict[str, Any]) -> Iterable[str]:
        return describe_spectrum(summary, "variance")

    def _begun(self, fit: FitContext, like: PcaState | None = None, **changes: Any) -> PcaState:
        """With no rows absorbed, but what else `like` knows."""
        fold = empty_fold(self.summarizer(fit.data.format.n_features), fit)
        return replace(like or PcaState(fold), fold=fold, refinement=None, **changes)

    def _weighted(self, state: PcaState, fit: FitContext) -> PcaState:
        """With the weights of the data. If any that it has used have changed, it starts again."""
        ids, given = fit.data.ids, fit.data.weights()
        if given is None and not state.weights:
            return state
        known = state.weights or NO_WEIGHTS
        weights = Weights(ids, known.of(ids) if given is None else given)
        used = ids if state.fold.plan else state.ids & ids
        if not np.array_equal(weights.of(used), known.of(used)):
            state = (
                PcaState.upon(state.base, self.summarizer_of(state))
                if state.base
                else self._begun(fit)
            )
        return replace(state, weights=weights if np.any(weights.values != 1) else None)

    def _prepared(self, state: PcaState, fit: FitContext) -> PcaState:
        """With a preparation that suits the rows. A change makes it read them again, if it can."""
        if not self.prepares:
            return state
        counted = fit.data.select(state.weights.counted) if state.weights else fit.data
        summarizer, new = self.summarizer_of(state), counted.select(counted.ids - state.ids)
        old, can_reread = state.preparation, state.can_reread(fit.data)
        if old and (state.is_under_way or (state.refinement and not len(new))):
            return state
        how = summarizer.wanted or 1, self.standardize, self.missing == "impute"
        if not old or (can_reread and old.is_outgrown(len(counted))):
            fresh = Preparation().renewed(state.fold.open.emptied(), counted, *how)
            return self._begun(fit, state, preparation=fresh)
        space = state.fold.whole(summarizer)
        if len(new) and not can_reread and old.is_outgrown(len(state.ids) + len(new)):
            later = old.renewed(space, new, *how)
        elif old.is_uneven(space):
            later = old.exact(space)
        else:
            return state
        if can_reread:
            return self._begun(fit, state, preparation=later)
        fold = Fold.of(old.converted(space, later), state.ids)
        return replace(state, fold=fold, preparation=later, refinement=None) if len(new) else state

    def _roomy(self, state: PcaState, fit: FitContext) -> PcaState:
        """Carrying enough components for a share of the variance."""
        if not self.share or not state.ids or state.is_under_way or state.refinement:
            return state
        room, space = self.summarizer_of(state).wanted or 0, decomposed(self.space(state))
        if not state.can_reread(fit.data):
            # What is cut off is lost for good, so there must be room before it is needed.
            return replace(state, room=max(room, 2 * self._count(space)))
        count, most = self._count(space), min(space.count, len(space.mean))
        is_reached = space.eigenvalues.sum() >= self.share * space.column_scatter.sum()
        if not space.dropped or room >= (count if is_reached else most):
            return state
        return self._begun(fit, state, room=count if is_reached else 2 * max(count, room))

    def _count(self, space: Eigenspace) -> int:
        if not self.share:
            return int(self.n_components)
        held = np.cumsum(decomposed(space).eigenvalues)
        enough = int(np.searchsorted(held, self.share * space.column_scatter.sum())) + 1
        return max(min(enough, len(held)), 1)
