"""`bigsub.load`."""

from bigsub.engine.registry import State, method_named
from bigsub.engine.retained import retained_rows
from bigsub.estimators.base import Incremental, Learnt
from bigsub.estimators.ccipca import CCIPCA
from bigsub.estimators.discriminants import ICDCA, Fisherfaces
from bigsub.estimators.kernel_pca import IncrementalKernelPCA
from bigsub.estimators.pca import IncrementalPCA
from bigsub.places import Location
from bigsub.storage.manifest import check_not_forgotten
from bigsub.storage.model import Model

_CLASSES: dict[str, type[Incremental]] = {
    "pca": IncrementalPCA,
    "kpca": IncrementalKernelPCA,
    "fisher": Fisherfaces,
    "icdca": ICDCA,
    "ccipca": CCIPCA,
}


def load(path: Location, *, version: int | None = None) -> Incremental:
    """The published version of a model, or the one asked for, as a fitted estimator."""
    model = Model(path)
    kept = model.version(version)
    snapshot, method = kept.snapshot, method_named(kept.snapshot.method)
    check_not_forgotten(snapshot.pins, model.folder)
    settings = method.settings_of(snapshot)
    assert snapshot.state is not None
    stored: State = model.objects.read(snapshot.state, method.state)
    state = method.learner.detached(settings, stored, model.objects)
    retained = retained_rows(model, snapshot, state.rereads)
    pin = snapshot.pin and snapshot.pin.followed(model.folder)
    origins = tuple(origin.followed(model.folder) for origin in snapshot.origins)
    learnt = Learnt(method, settings, snapshot.format, state, pin, retained, origins=origins)
    learnt.projection = model.objects.read(kept.projection, method.projection)
    return _CLASSES[method.name]._with_settings(settings)._restore(learnt, snapshot.estimator)
