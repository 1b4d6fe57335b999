"""`bigsub.load`."""

from bigsub.engine.registry import method_named
from bigsub.estimators.base import Incremental, Learnt
from bigsub.estimators.pca import IncrementalPCA
from bigsub.storage.folder import Location
from bigsub.storage.model import Model

_CLASSES: dict[str, type[Incremental]] = {"pca": IncrementalPCA}


def load(path: Location, *, version: int | None = None) -> Incremental:
    """The published version of a model, or the one asked for, as a fitted estimator."""
    model = Model(path)
    kept = model.version(version)
    snapshot, method = kept.snapshot, method_named(kept.snapshot.method)
    settings = method.settings_of(snapshot)
    state = method.detached(settings, model.objects.read(snapshot.state, method.state))
    learnt = Learnt(method, settings, snapshot.format, state, snapshot.pin)
    learnt.projection = model.objects.read(kept.projection, method.projection)
    return _CLASSES[method.name]._with_settings(settings)._restore(learnt, snapshot.estimator)
