"""`bigsub.IncrementalKernelPCA`."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_array

from bigsub.data.dataset import unmasked
from bigsub.estimators.base import Incremental, fitted_attribute
from bigsub.estimators.fitted import FittedState
from bigsub.linalg.eigenspace import Center
from bigsub.methods.kpca.kernel_faces import KernelFaces
from bigsub.methods.kpca.method import KernelPca
from bigsub.methods.method import Method

INVERSE_ROWS, INVERSE_RANK = 2048, 512


def _eigenvectors(fitted: FittedState) -> np.ndarray:
    model = fitted.projection
    if model.landmarks:
        raise AttributeError("Only the exact form has eigenvectors_.")
    return model.coefficients[:-1].T * np.sqrt(model.eigenvalues)


def _inverse(model: KernelFaces) -> Any:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline

    rows = (
        model.landmarks.unmoved()
        if model.landmarks
        else model.training.sampled(INVERSE_ROWS).read()
    )
    features = model.apply(rows).astype(np.float64)
    # So wide a kernel is nearly linear, and bends only where the rows call for it.
    gamma = 0.1 / (float(features.var(axis=0).sum()) or 1)
    smooth = Nystroem(gamma=gamma, n_components=min(len(rows), INVERSE_RANK), random_state=0)
    return make_pipeline(smooth, RidgeCV(np.geomspace(1e-6, 1, 5))).fit(
        features, rows.astype(float)
    )


class IncrementalKernelPCA(Incremental):
    """Kernel PCA that learns block by block, and bounds its own error.

    An exact model compares each row with every training row. Its time is quadratic in the number of
    rows, and it keeps a copy of them unless they are in a store. A model with landmarks
    approximates the kernel through a fixed number of points, in linear time and constant memory.

    Parameters
    ----------
    n_components : int, default=None
        The number of components. By default, all are kept.
    kernel : {"rbf", "exponential", "poly", "cosine", "linear"} or callable, default="rbf"
        "rbf" is ``exp(-gamma * distance**2)``, "exponential" is ``exp(-gamma * distance)``, and
        "poly" is ``(gamma * x @ y + coef0) ** degree``. A function takes two rows, or two matrices
        of rows. A model with a function cannot be saved.
    gamma : float, default=None
        The scale of the "rbf", "exponential" and "poly" kernels. By default, it is computed from a
        sample of the first data, and then stays fixed.
    degree : int, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=1.0
        The constant in the "poly" kernel.
    landmarks : int, "auto" or None, default="auto"
        With None, the model is always exact. With a number, which can be at most 16,384, it is
        exact up to that many rows, and then uses that many landmarks. With "auto", it is exact up
        to 30,000 rows, and then uses 2,048 landmarks; both numbers are lower for large images.
    center : {"running", "fixed", "none"}, default="running"
        In the kernel's feature space, subtract the mean of all rows, the mean of the first block,
        or nothing.
    spare : int, default=None
        The number of extra components that are kept while fitting, for accuracy. By default, it is
        two thirds of `n_components`, and at least 40.
    batch_size : int, default=None
        The number of rows in each update. By default, bigsub chooses it.
    half_life : float, default=None
        Halve a row's weight for every `half_life` rows that follow it. By default, all rows have
        the same weight.
    tolerance : float, default=None
        Make as many passes over `X` as it takes to certify that every eigenvalue is within this
        fraction of the true one, such as 1e-3. If that cannot be done, the call raises an error.
        Landmarks seldom reach a small one.
    refine : int, default=0
        The number of extra passes over `X`, for accuracy and a much tighter certificate. It applies
        to `fit`, and to the first call to `partial_fit`.


    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components_,)
        The eigenvalues of the centred kernel matrix, largest first.
    eigenvectors_ : ndarray of shape (n_samples_seen_, n_components_)
        The matching eigenvectors, as columns. Only an exact model has them.
    error_bound_ : ErrorBound
        The certificate, as for `IncrementalPCA`, but in the units of `eigenvalues_`. Its field
        `missed` is the variance that the landmarks leave out.
    gamma_ : float
        The value of `gamma` in use.
    n_landmarks_ : int or None
        The number of landmarks, or None if the model is exact.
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
    >>> from bigsub import IncrementalKernelPCA
    >>> images = load_digits().images
    >>> kpca = IncrementalKernelPCA(5).fit(images[:100]).partial_fit(images[100:200])
    >>> kpca.transform(images).shape
    (1797, 5)
    >>> kpca.eigenvectors_.shape, kpca.n_landmarks_
    ((200, 5), None)
    """

    _method = KernelPca

    eigenvalues_ = fitted_attribute(lambda fitted: fitted.projection.eigenvalues)
    eigenvectors_ = fitted_attribute(_eigenvectors)
    error_bound_ = fitted_attribute(lambda fitted: fitted.projection.bound)
    gamma_ = fitted_attribute(lambda fitted: fitted.state.kernel.gamma)
    n_landmarks_ = fitted_attribute(lambda fitted: fitted.projection.summary()["landmarks"])

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        landmarks: int | Literal["auto"] | None = "auto",
        center: Center = "running",
        spare: int | None = None,
        batch_size: int | None = None,
        half_life: float | None = None,
        tolerance: float | None = None,
        refine: int = 0,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.landmarks = landmarks
        self.center = center
        self.spare = spare
        self.batch_size = batch_size
        self.half_life = half_life
        self.tolerance = tolerance
        self.refine = refine

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Estimate the rows that have these features.

        No row need have them exactly. The first call learns a ridge regression from features to
        rows, on the landmarks or on up to 2,048 of the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components_)
            Features, as `transform` returns them.

        Returns
        -------
        rows : ndarray of shape (n_samples, n_features)
            The estimated rows. They are flat, even if the model was fitted on images.
        """
        fitted, features = self._fitted(), check_array(unmasked(X), dtype=[np.float64, np.float32])
        fitted.inverse = fitted.inverse or _inverse(fitted.projection.given(fitted.retained))
        rows = fitted.inverse.predict(features.astype(float)).reshape(len(features), -1)
        return np.asarray(rows, features.dtype)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | ({"landmarks": "none"} if self.landmarks is None else {})

    def _adopt(self, method: Method[Any]) -> Self:
        super()._adopt(method)
        return self.set_params(landmarks=None) if str(self.landmarks) == "none" else self
