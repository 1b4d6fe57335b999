"""The methods, as the commands and the estimators see them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from bigsub.engine import pca
from bigsub.engine.job import Job
from bigsub.errors import InputError
from bigsub.ids import IdSet
from bigsub.methods.pca import Eigenfaces, PcaSettings
from bigsub.methods.projection import Projection
from bigsub.storage.model import Snapshot


class State(Protocol):
    """All that a method has learnt so far. It is a value, so any state can be a checkpoint."""

    @property
    def ids(self) -> IdSet: ...

    @property
    def uses(self) -> tuple[str, ...]:
        """The stored objects that it refers to."""


@dataclass(frozen=True)
class Method:
    name: str
    settings: type
    state: type
    projection: type
    #: From settings and a state or None, the states on the way to matching the job's data.
    learn: Callable[[Any, Any, Job], Iterator[State]]
    finish: Callable[[Any, Any], Projection]
    #: The same state, referring to no stored object.
    detached: Callable[[Any, Any], State]

    def settings_of(self, snapshot: Snapshot) -> Any:
        return msgspec.convert(snapshot.settings, self.settings)


METHODS = {
    method.name: method
    for method in [
        Method("pca", PcaSettings, pca.PcaState, Eigenfaces, pca.learn, pca.finish, pca.detached)
    ]
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"This bigsub has no method {name!r}. It has: {', '.join(METHODS)}.")
    return METHODS[name]
