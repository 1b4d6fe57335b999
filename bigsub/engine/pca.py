"""Learning eigenfaces."""

from collections.abc import Iterator
from dataclasses import dataclass

from bigsub.engine.fold import Fold, catch_up, empty_fold
from bigsub.engine.job import Job
from bigsub.engine.refinement import Refinement, refine
from bigsub.ids import IdSet
from bigsub.methods.folding import Folding
from bigsub.methods.pca import Eigenfaces, PcaSettings, eigenfaces
from bigsub.subspace.eigenspace import Eigenspace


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

    def space(self, folding: Folding) -> Eigenspace:
        return self.refinement.space if self.refinement else self.fold.whole(folding)


def learn(settings: PcaSettings, state: PcaState | None, job: Job) -> Iterator[PcaState]:
    return learn_space(settings.folding(job.data.format.n_features), state, job)


def learn_space(folding: Folding, state: PcaState | None, job: Job) -> Iterator[PcaState]:
    state = state or PcaState(empty_fold(folding, job))
    for fold in catch_up(state.fold, folding, job):
        state = PcaState(fold)
        yield state
    # With nothing cut off, the result is the batch one already.
    if job.refine and (space := state.space(folding)).dropped:
        for refinement in refine(state.refinement or Refinement(space), folding, job):
            yield PcaState(state.fold, refinement)


def space_of(settings: PcaSettings, state: PcaState) -> Eigenspace:
    return state.space(settings.folding(len(state.fold.open.mean)))


def finish(settings: PcaSettings, state: PcaState) -> Eigenfaces:
    return eigenfaces(space_of(settings, state), settings)


def detached(settings: PcaSettings, state: PcaState) -> PcaState:
    return PcaState(Fold.of(space_of(settings, state), state.ids))
