"""`bigsub.CCIPCA`."""

import numpy as np

from bigsub.estimators.base import Incremental, fitted_attribute
from bigsub.estimators.fitted import FittedState
from bigsub.methods.ccipca import Ccipca


def _variances(fitted: FittedState) -> np.ndarray:
    found = np.linalg.norm(fitted.state.estimates.vectors, axis=1)
    return np.pad(found, (0, fitted.projection.n_components - len(found)))


class CCIPCA(Incremental):
    """Candid covariance-free incremental PCA (Weng, Zhang and Hwang 2003).

    This is a baseline for comparison; for other uses, choose `IncrementalPCA`. It learns from one
    row at a time, and has no certificate.

    Parameters
    ----------
    n_components : int, default=None
        The number of components. By default, it is the number of rows or of columns in the first
        call, whichever is smaller.
    amnesic : float, default=2.0
        A new row gets ``1 + amnesic`` times its equal share of the weight, so that early estimates
        fade.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The components, as rows of unit length. They are only nearly orthogonal.
    explained_variance_ : ndarray of shape (n_components_,)
        The estimated variance along each component.
    mean_ : ndarray of shape (n_features,)
        The mean of the rows.
    n_components_ : int
        The number of components.
    n_samples_seen_ : int
        The number of rows given so far.
    n_features_in_ : int
        The number of values in a row, which for a grey image is height times width.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names. It exists only if `X` was a data frame with text headings.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from bigsub import CCIPCA
    >>> images = load_digits().images
    >>> CCIPCA(5).fit(images).transform(images).shape
    (1797, 5)
    """

    _method, _counts_components = Ccipca, True

    components_ = fitted_attribute(lambda fitted: fitted.projection.components)
    mean_ = fitted_attribute(lambda fitted: fitted.projection.mean)
    explained_variance_ = fitted_attribute(_variances)

    def __init__(self, n_components: int | None = None, *, amnesic: float = 2.0) -> None:
        self.n_components = n_components
        self.amnesic = amnesic
