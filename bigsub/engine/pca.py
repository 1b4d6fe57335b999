"""Learning eigenfaces."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bigsub.engine import stream
from bigsub.engine.fold import Fold, catch_up, empty_fold, fold_without
from bigsub.engine.job import Job
from bigsub.engine.refinement import Refinement, refine
from bigsub.ids import IdSet
from bigsub.methods.folding import Folding
from bigsub.methods.pca import Eigenfaces, PcaSettings, eigenfaces
from bigsub.storage.model import Objects
from bigsub.subspace.eigenspace import Eigenspace, decomposed

Schedule = Callable[[Fold, Folding, Job], Iterator[Fold]]


@dataclass(frozen=True)
class PcaState:
    fold: Fold
    #: Holds for exactly the rows of `fold`, and so goes when more arrive.
    refinement: Refinement | None = None

    @property
    def ids(self) -> IdSet:
        return self.fold.ids

    @property
    def uses(self) -> tuple[str, ...]:
        return self.fold.uses

    @property
    def rereads(self) -> IdSet:
        return IdSet()

    def space(self, folding: Folding) -> Eigenspace:
        return self.refinement.space if self.refinement else self.fold.whole(folding)


def learn(settings: PcaSettings, state: PcaState | None, job: Job) -> Iterator[PcaState]:
    schedule = stream.catch_up if settings.schedule == "stream" else catch_up
    return learn_space(settings.folding(job.data.format.n_features), state, job, schedule)


def learn_space(
    folding: Folding, state: PcaState | None, job: Job, schedule: Schedule = catch_up
) -> Iterator[PcaState]:
    state = state or PcaState(empty_fold(folding, job))
    for fold in schedule(state.fold, folding, job):
        state = PcaState(fold)
        yield state
    # With nothing cut off, the result is the batch one already.
    if job.refine and (space := state.space(folding)).dropped:
        for refinement in refine(state.refinement or Refinement(decomposed(space)), folding, job):
            yield PcaState(state.fold, refinement)


def without(settings: PcaSettings, state: PcaState, gone: IdSet, job: Job) -> PcaState | None:
    return space_without(settings.folding(job.data.format.n_features), state, gone)


def space_without(folding: Folding, state: PcaState, gone: IdSet) -> PcaState | None:
    fold = fold_without(state.fold, gone, folding)
    return PcaState(fold) if fold else None


def space_of(settings: PcaSettings, state: PcaState) -> Eigenspace:
    return state.space(settings.folding(len(state.fold.open.mean)))


def finish(settings: PcaSettings, state: PcaState, job: Job) -> Eigenfaces:
    return eigenfaces(space_of(settings, state), settings)


def detached(settings: PcaSettings, state: PcaState, objects: Objects) -> PcaState:
    return PcaState(Fold.of(space_of(settings, state), state.ids))
