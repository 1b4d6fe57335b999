"""The methods, as the commands and the estimators see them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from bigsub.engine import ccipca, discriminant, kpca, pca
from bigsub.engine.job import Job
from bigsub.engine.set_state import SetState
from bigsub.errors import InputError
from bigsub.ids import IdSet
from bigsub.methods.discriminant import Discriminants, FisherSettings, IcdcaSettings
from bigsub.methods.kernel_faces import KernelFaces
from bigsub.methods.kpca import KpcaSettings
from bigsub.methods.pca import Eigenfaces, PcaSettings
from bigsub.methods.projection import Linear, Projection
from bigsub.storage.model import Objects
from bigsub.storage.versions import Snapshot


class State(Protocol):
    """All that a method has learnt so far. It is a value, so any state can be a checkpoint."""

    @property
    def ids(self) -> IdSet: ...

    @property
    def uses(self) -> tuple[str, ...]:
        """The stored objects that it refers to."""

    @property
    def rereads(self) -> IdSet:
        """The rows that it may have to read again."""


class Learner(Protocol):
    """A module that learns one kind of state."""

    def learn(self, settings: Any, state: Any, job: Job) -> Iterator[State]:
        """From a state or None, the states on the way to having absorbed the job's data."""

    def without(self, settings: Any, state: Any, gone: IdSet, job: Job) -> State | None:
        """As much of the state as owes nothing to the rows that are gone."""

    def finish(self, settings: Any, state: Any, job: Job) -> Projection: ...

    def detached(self, settings: Any, state: Any, objects: Objects) -> State:
        """The same state, referring to no stored object."""


@dataclass(frozen=True)
class Method:
    name: str
    settings: type
    state: type
    projection: type
    learner: Learner

    @property
    def holds_labels(self) -> bool:
        return self.state is SetState

    def settings_of(self, snapshot: Snapshot) -> Any:
        return msgspec.convert(snapshot.settings, self.settings)

    def __reduce__(self) -> tuple[Any, ...]:
        # Estimators get pickled, and modules cannot be.
        return method_named, (self.name,)


METHODS = {
    method.name: method
    for method in [
        Method("pca", PcaSettings, pca.PcaState, Eigenfaces, pca),
        Method("kpca", KpcaSettings, kpca.KpcaState, KernelFaces, kpca),
        Method("fisher", FisherSettings, SetState, Discriminants, discriminant),
        Method("icdca", IcdcaSettings, SetState, Discriminants, discriminant),
        Method("ccipca", ccipca.CcipcaSettings, ccipca.CcipcaState, Linear, ccipca),
    ]
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"This bigsub has no method {name!r}. It has: {', '.join(METHODS)}.")
    return METHODS[name]
