"""`bigsub.CCIPCA`."""

import numpy as np

from bigsub.estimators.base import FittedState, Incremental, fitted_attribute
from bigsub.methods.ccipca import Ccipca


def _variances(fitted: FittedState) -> np.ndarray:
    found = np.linalg.norm(fitted.state.estimates.vectors, axis=1)
    return np.pad(found, (0, fitted.projection.n_components - len(found)))


class CCIPCA(Incremental):
    """Candid covariance-free incremental PCA: the baseline of the first paper.

    It takes one row at a time, and has no certificate. Its components are only nearly orthogonal.
    Prefer `IncrementalPCA` for anything but comparison.

    Parameters
    ----------
    n_components : By default, as many as the first call's rows and columns allow.
    amnesic : A new row weighs `1 + amnesic` times its share, so that early estimates fade.
    """

    _method, _counts_components = Ccipca, True

    components_ = fitted_attribute(lambda fitted: fitted.projection.components)
    mean_ = fitted_attribute(lambda fitted: fitted.projection.mean)
    explained_variance_ = fitted_attribute(_variances)

    def __init__(self, n_components: int | None = None, *, amnesic: float = 2.0) -> None:
        self.n_components = n_components
        self.amnesic = amnesic
