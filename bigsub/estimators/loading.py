"""`bigsub.load`."""

from bigsub.data.retained import retained_rows
from bigsub.estimators.base import Incremental
from bigsub.estimators.ccipca import CCIPCA
from bigsub.estimators.discriminants import ICDCA, Fisherfaces
from bigsub.estimators.fitted import FittedState
from bigsub.estimators.kernel_pca import IncrementalKernelPCA
from bigsub.estimators.pca import IncrementalPCA
from bigsub.methods.registry import method_of
from bigsub.storage.manifest import check_not_forgotten
from bigsub.storage.model import Model
from bigsub.storage.place import Location

ESTIMATORS = IncrementalPCA, IncrementalKernelPCA, Fisherfaces, ICDCA, CCIPCA


def load(path: Location, *, version: int | None = None) -> Incremental:
    """Load a model that `bigsub.fit` or an estimator's `save` wrote.

    Parameters
    ----------
    path : str or path-like
        The model's folder.
    version : int, default=None
        The version of the model. By default, it is the published one.

    Returns
    -------
    estimator : IncrementalPCA, IncrementalKernelPCA, Fisherfaces, ICDCA or CCIPCA
        A fitted estimator for the model's method. Training it further does not change the folder
        until you call `save`.

    Raises
    ------
    ValueError
        If there is no such model or version, or it has learnt from images that `forget` has since
        erased.

    Examples
    --------
    >>> import bigsub
    >>> from sklearn.datasets import load_digits
    >>> bigsub.IncrementalPCA(10).fit(load_digits().images).save("model")
    >>> bigsub.load("model").components_.shape
    (10, 64)
    """
    model = Model(path)
    kept = model.version(version)
    snapshot, method = kept.snapshot, method_of(kept.snapshot)
    check_not_forgotten(snapshot.pins, model.folder)
    assert snapshot.state is not None
    state = method.detached(model.objects.read(snapshot.state, method.state_type), model.objects)
    retained = retained_rows(model, snapshot, method.rereads(state))
    pin = snapshot.pin and snapshot.pin.followed(model.folder)
    origins = tuple(origin.followed(model.folder) for origin in snapshot.origins)
    fitted = FittedState(method, snapshot.format, state, pin, retained, origins=origins)
    fitted.projection = model.objects.read(kept.projection, method.projection_type)
    # A method with no class of its own gets the plain one.
    estimator = next((kind for kind in ESTIMATORS if kind._method is type(method)), Incremental)
    return estimator()._adopt(method)._restore(fitted, snapshot.estimator)
