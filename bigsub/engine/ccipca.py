"""Learning CCIPCA. Each row depends on all before it, so there is nothing to run in parallel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bigsub.engine.blas import one_blas_thread
from bigsub.engine.job import Job
from bigsub.errors import InputError
from bigsub.ids import IdSet
from bigsub.methods.checks import check_count
from bigsub.methods.projection import Linear
from bigsub.storage.model import Objects
from bigsub.subspace.axes import largest_entry_signs
from bigsub.subspace.ccipca import Estimates, absorb_rows


@dataclass(frozen=True)
class CcipcaSettings:
    n_components: int = 100
    amnesic: float = 2.0

    def __post_init__(self) -> None:
        check_count("The number of components", self.n_components)
        if not 0 <= self.amnesic < np.inf:
            raise InputError(f"amnesic must be a number from 0 up, not {self.amnesic!r}.")


@dataclass(frozen=True)
class CcipcaState:
    ids: IdSet
    estimates: Estimates

    @property
    def uses(self) -> tuple[str, ...]:
        return ()

    @property
    def rereads(self) -> IdSet:
        return IdSet()


def learn(settings: CcipcaSettings, state: CcipcaState | None, job: Job) -> Iterator[CcipcaState]:
    state = state or CcipcaState(IdSet(), Estimates.empty(job.data.format.n_features))
    for run in job.data.select(job.data.ids - state.ids).runs(max(job.data.chunk_rows, 256)):
        with one_blas_thread():
            estimates = absorb_rows(
                state.estimates, run.read(), settings.n_components, settings.amnesic
            )
        job.rows_read += len(run)
        yield (state := CcipcaState(state.ids | run.ids, estimates))


def without(settings: CcipcaSettings, state: CcipcaState, gone: IdSet, job: Job) -> None:
    return None


def finish(settings: CcipcaSettings, state: CcipcaState, job: Job) -> Linear:
    vectors = state.estimates.vectors
    scale = largest_entry_signs(vectors) / np.linalg.norm(vectors, axis=1)
    lacking = min(settings.n_components, len(state.ids), vectors.shape[1]) - len(vectors)
    return Linear(np.pad(vectors * scale[:, None], ((0, lacking), (0, 0))), state.estimates.mean)


def detached(settings: CcipcaSettings, state: CcipcaState, objects: Objects) -> CcipcaState:
    return state
