"""Learning kernel PCA: choosing its form, and rebuilding it when that form no longer serves."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bigsub.engine import kernel_stream, pca
from bigsub.engine.budget import Needs
from bigsub.engine.fold import Fold, empty_fold
from bigsub.engine.job import Job
from bigsub.engine.kernel_stream import KernelSpace
from bigsub.engine.pca import PcaState
from bigsub.ids import IdSet
from bigsub.methods.kernel_faces import KernelFaces, exact_faces, landmark_faces
from bigsub.methods.kpca import KpcaSettings
from bigsub.notes import note
from bigsub.storage.model import Objects
from bigsub.subspace.kernels import Kernel, suited
from bigsub.subspace.landmarks import Landmarks, choose_landmarks

PILOT_ROWS = 512
SAMPLE_ROWS_A_LANDMARK = 8
SAMPLE_BYTES = 256 << 20
#: Landmarks are chosen again once they miss this many times what they did, image for image.
STALE = 1.1


@dataclass(frozen=True)
class Mapped:
    """PCA of the landmark features."""

    landmarks: Landmarks
    #: The rows from which the landmarks were made.
    sources: IdSet
    features: PcaState
    #: What the landmarks missed of an average image when they were new. None until then.
    usual_miss: float | None = None


@dataclass(frozen=True)
class KpcaState:
    kernel: Kernel
    exact: KernelSpace | None = None
    mapped: Mapped | None = None

    @property
    def ids(self) -> IdSet:
        return (
            self.mapped.features.ids if self.mapped else self.exact.ids if self.exact else IdSet()
        )

    @property
    def uses(self) -> tuple[str, ...]:
        return self.mapped.features.uses if self.mapped else ()

    @property
    def rereads(self) -> IdSet:
        return self.exact.ids if self.exact else IdSet()


def learn(settings: KpcaSettings, state: KpcaState | None, job: Job) -> Iterator[KpcaState]:
    n, width = len(job.data.ids | (state.ids if state else IdSet())), job.data.format.n_features
    exact = settings.is_exact(n, width) and not (state and state.mapped)
    if state is None or (state.exact and not state.exact.frame.scatter and n > len(state.ids)):
        # Images that are all alike say nothing of gamma.
        state = KpcaState(_kernel(settings, settings.gamma, n, job))
    elif state.exact and not exact:
        note(f"With {n:,} images the model outgrows the exact form. It is rebuilt on landmarks.")
        state = KpcaState(_kernel(settings, state.kernel.gamma, n, job))
    if not exact:
        yield from _learn_mapped(settings, state, job)
        return
    if job.refine:
        note(
            "--refine does not apply to the exact kernel form. For a closer result, raise --spare."
        )
    space, recipe = state.exact or KernelSpace.empty(), settings.recipe(n)
    for later in kernel_stream.catch_up(space, state.kernel, recipe, settings.block_size, job):
        yield KpcaState(state.kernel, exact=later)


def without(settings: KpcaSettings, state: KpcaState, gone: IdSet, job: Job) -> KpcaState | None:
    mapped = state.mapped
    if mapped is None or mapped.sources & gone:
        return None
    features = pca.space_without(settings.folding(mapped.landmarks), mapped.features, gone)
    return replace(state, mapped=replace(mapped, features=features)) if features else None


def finish(settings: KpcaSettings, state: KpcaState, job: Job) -> KernelFaces:
    k, exact = settings.n_components, state.exact
    if mapped := state.mapped:
        space = mapped.features.space(settings.folding(mapped.landmarks))
        faces = landmark_faces(mapped.landmarks, space, k)
    else:
        assert exact is not None
        faces = exact_faces(state.kernel, exact.frame, exact.coefficients, exact.ids, k)
    return faces.completed(min(k or 0, len(state.ids)))


def detached(settings: KpcaSettings, state: KpcaState, objects: Objects) -> KpcaState:
    if not (mapped := state.mapped):
        return state
    space = mapped.features.space(settings.folding(mapped.landmarks))
    return replace(state, mapped=replace(mapped, features=PcaState(Fold.of(space, state.ids))))


def _kernel(settings: KpcaSettings, gamma: float | None, n: int, job: Job) -> Kernel:
    pilot = job.data.sampled(min(PILOT_ROWS, max((1 << 23) // job.data.format.n_features, 16)))
    keep = settings.recipe(n).keep
    kernel = Kernel(settings.kernel, degree=int(settings.degree), coef0=float(settings.coef0))
    return suited(kernel, gamma, pilot.read(), keep if keep < n else None)


def _learn_mapped(settings: KpcaSettings, state: KpcaState, job: Job) -> Iterator[KpcaState]:
    mapped = state.mapped or _fresh(settings, state.kernel, job)
    folding = settings.folding(mapped.landmarks)
    for features in pca.learn_space(folding, mapped.features, job):
        mapped = replace(mapped, features=features)
        yield KpcaState(state.kernel, mapped=mapped)

    fold = mapped.features.fold
    older = fold.sealed.scaled(float(folding.recipe.decay(fold.open.count)))
    missed, weight = older.missed + fold.open.missed, older.weight + fold.open.weight
    slack = 1e-3 * float(older.column_scatter.sum() + fold.open.column_scatter.sum())
    if mapped.usual_miss is None:
        yield KpcaState(state.kernel, mapped=replace(mapped, usual_miss=missed / weight))
    elif missed > STALE * mapped.usual_miss * weight + slack:
        if fold.ids - job.data.ids:
            note(
                "The landmarks no longer cover the data. Call fit on all of it to choose new ones."
            )
        else:
            note("The landmarks no longer cover the data. The model is rebuilt on new ones.")
            yield from _learn_mapped(settings, KpcaState(state.kernel), job)


def _fresh(settings: KpcaSettings, kernel: Kernel, job: Job) -> Mapped:
    stored = job.data.format
    count = settings.landmark_count(stored.n_features)
    rows = max(min(SAMPLE_ROWS_A_LANDMARK * count, SAMPLE_BYTES // stored.row_bytes), count)
    sample = job.data.sampled(rows)
    building = 3 * count * (8 * count + kernel.dtype().itemsize * stored.n_features)
    job.runner.budget.require(Needs(2 * len(sample) * stored.row_bytes + building, 0))
    landmarks = choose_landmarks(kernel, sample.read(), count)
    features = PcaState(empty_fold(settings.folding(landmarks), job))
    return Mapped(landmarks, sample.ids, features)
