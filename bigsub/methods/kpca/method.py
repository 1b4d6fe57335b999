"""Kernel PCA: choosing its form, and rebuilding it when that form no longer serves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from bigsub.data.dataset import Dataset
from bigsub.execution.budget import Needs
from bigsub.linalg.certificate import ErrorBound
from bigsub.linalg.eigenspace import Eigenspace
from bigsub.messages import note, setting
from bigsub.methods.kpca.exact import KernelSpace, plan_exact
from bigsub.methods.kpca.kernel_faces import KernelFaces, exact_faces, landmark_faces
from bigsub.methods.kpca.kernels import Kernel, suited
from bigsub.methods.kpca.landmarks import Landmarks, choose_landmarks
from bigsub.methods.kpca.refinement import KernelRefinement, plan_kernel_pass
from bigsub.methods.kpca.settings import KernelSettings
from bigsub.methods.method import FitContext, Method
from bigsub.methods.pca.eigenfaces import describe_spectrum
from bigsub.methods.pca.fold import empty_fold
from bigsub.methods.pca.refinement import Goal
from bigsub.methods.pca.state import PcaState
from bigsub.methods.plan import Plan
from bigsub.methods.projection import Projection
from bigsub.storage.ids import IdSet
from bigsub.storage.model import Objects

PILOT_ROWS = 512
SAMPLE_ROWS_A_LANDMARK = 8
SAMPLE_BYTES = 256 << 20
#: Landmarks are chosen again once they miss this many times what they did, image for image.
STALE = 1.1
#: The settings that only some kernels have.
KERNELS_WITH = {"gamma": ("rbf", "exponential", "poly"), "degree": ("poly",), "coef0": ("poly",)}


@dataclass(frozen=True)
class Mapped:
    """PCA of the landmark features."""

    landmarks: Landmarks
    #: The rows from which the landmarks were made.
    sources: IdSet
    features: PcaState
    #: What the landmarks missed of an average image when they were new. None until then.
    usual_miss: float | None = None

    def state(self, **changes: Any) -> KpcaState:
        return KpcaState(self.landmarks.anchors.kernel, mapped=replace(self, **changes))


@dataclass(frozen=True)
class KpcaState:
    kernel: Kernel
    exact: KernelSpace | None = None
    mapped: Mapped | None = None
    #: Of the exact form. It goes when more rows arrive.
    refined: KernelRefinement | None = None

    @property
    def ids(self) -> IdSet:
        return (
            self.mapped.features.ids if self.mapped else self.exact.ids if self.exact else IdSet()
        )


@dataclass(frozen=True)
class KernelPca(KernelSettings, Method[KpcaState]):
    name, title = "kpca", "Kernel PCA"
    state_type, projection_type = KpcaState, KernelFaces

    def plan(self, state: KpcaState | None, fit: FitContext) -> Plan[KpcaState] | None:
        n = len(fit.data.ids | (state.ids if state else IdSet()))
        is_exact = self.is_exact(n, fit.data.format.n_features) and not (state and state.mapped)
        if state is None or (state.exact and not state.exact.frame.scatter and n > len(state.ids)):
            # Images that are all alike say nothing of gamma.
            state = KpcaState(self._kernel(self.gamma, n, fit.data))
        elif state.exact and not is_exact:
            note(
                f"With {n:,} images the model outgrows the exact form. It is rebuilt on landmarks."
            )
            state = KpcaState(self._kernel(state.kernel.gamma, n, fit.data))
        if not is_exact:
            return self._plan_mapped(state.kernel, state.mapped, fit)
        space = state.exact or KernelSpace.empty()
        kernel, recipe = state.kernel, self.recipe(n, fit.refine)
        if plan := plan_exact(space, kernel, recipe, self.block_size, fit):
            return plan.map(partial(KpcaState, kernel))
        if not (self.tolerance or fit.refine):
            return None
        k = self.n_components
        passes = plan_kernel_pass(state.refined, space, kernel, recipe, k, self.tolerance, fit)
        return passes.map(partial(KpcaState, kernel, space, None)) if passes else None

    def begins_with(self, fewer: Self) -> bool:
        return True

    def finish(self, state: KpcaState, fit: FitContext, previous: Projection | None) -> KernelFaces:
        k, exact = self.n_components, state.exact
        if mapped := state.mapped:
            space = mapped.features.space(self.summarizer(mapped.landmarks))
            faces = landmark_faces(mapped.landmarks, space, k)
        elif state.refined and state.refined.faces:
            faces = state.refined.faces
        else:
            assert exact is not None
            faces = exact_faces(state.kernel, exact.frame, exact.coefficients, exact.ids, k)
        return faces.completed(min(k or 0, len(state.ids)))

    def without(self, state: KpcaState, gone: IdSet, fit: FitContext) -> KpcaState | None:
        if not (mapped := state.mapped) or mapped.sources & gone:
            return None
        features = mapped.features.without(gone, self.summarizer(mapped.landmarks))
        return mapped.state(features=features) if features else None

    def objects_used(self, state: KpcaState) -> tuple[str, ...]:
        return state.mapped.features.summaries if state.mapped else ()

    def detached(self, state: KpcaState, objects: Objects) -> KpcaState:
        if not (mapped := state.mapped):
            return state
        return mapped.state(features=mapped.features.detached(self.summarizer(mapped.landmarks)))

    def rereads(self, state: KpcaState) -> IdSet:
        return state.exact.ids if state.exact else IdSet()

    def unused_settings(self) -> dict[str, str]:
        names = (name for name, kernels in KERNELS_WITH.items() if self.kernel not in kernels)
        return dict.fromkeys(names, setting("kernel", self.kernel))

    @staticmethod
    def describe(summary: dict[str, Any]) -> Iterator[str]:
        count = summary["landmarks"]
        form = f"on {count:,} landmarks" if count else "exact"
        yield f"The kernel model is {form}, with gamma {summary['gamma']:.4g}."
        yield from describe_spectrum(summary, "eigenvalue")

    def _kernel(self, gamma: float | None, n: int, data: Dataset) -> Kernel:
        pilot = data.sampled(min(PILOT_ROWS, max((1 << 23) // data.format.n_features, 16)))
        keep = self.recipe(n).keep
        kernel = Kernel(self.kernel, degree=int(self.degree), coef0=float(self.coef0))
        return suited(kernel, gamma, pilot.read(), keep if keep < n else None)

    def _plan_mapped(
        self, kernel: Kernel, kept: Mapped | None, fit: FitContext
    ) -> Plan[KpcaState] | None:
        mapped = kept or self._new_landmarks(kernel, fit)
        summarizer, fold = self.summarizer(mapped.landmarks, fit.refine), mapped.features.fold

        def certify(space: Eigenspace) -> ErrorBound:
            faces = landmark_faces(mapped.landmarks, space, self.n_components)
            return faces.completed(min(self.n_components or 0, space.count)).bound

        goal = Goal(self.n_components or len(mapped.landmarks), self.tolerance, fit.refine, certify)
        if plan := mapped.features.plan(summarizer, goal, fit):
            plan = replace(plan, checkpoint_bytes=plan.checkpoint_bytes + mapped.landmarks.nbytes)
            return plan.map(lambda features: mapped.state(features=features))
        older = fold.sealed.scaled(float(summarizer.recipe.decay(fold.open.count)))
        missed, weight = older.missed + fold.open.missed, older.weight + fold.open.weight
        slack = 1e-3 * float(older.column_scatter.sum() + fold.open.column_scatter.sum())
        if mapped.usual_miss is None:
            return Plan(lambda: [mapped.state(usual_miss=missed / weight)], is_last=True)
        if missed <= STALE * mapped.usual_miss * weight + slack:
            return None
        if fold.ids - fit.data.ids:
            note("The landmarks no longer cover the data. Call fit on all of it to renew them.")
            return None
        note("The landmarks no longer cover the data. The model is rebuilt on new ones.")
        return self._plan_mapped(kernel, None, fit)

    def _new_landmarks(self, kernel: Kernel, fit: FitContext) -> Mapped:
        stored = fit.data.format
        count = self.landmark_count(stored.n_features)
        rows = max(min(SAMPLE_ROWS_A_LANDMARK * count, SAMPLE_BYTES // stored.row_bytes), count)
        sample = fit.data.sampled(rows)
        building = 3 * count * (8 * count + kernel.dtype().itemsize * stored.n_features)
        fit.runner.budget.require(Needs(2 * len(sample) * stored.row_bytes + building, 0))
        landmarks = choose_landmarks(kernel, sample.read(), count)
        return Mapped(landmarks, sample.ids, PcaState(empty_fold(self.summarizer(landmarks), fit)))
