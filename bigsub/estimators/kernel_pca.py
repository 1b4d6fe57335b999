"""`bigsub.IncrementalKernelPCA`."""

from typing import Any, Literal, Self

import numpy as np

from bigsub.estimators.base import FittedState, Incremental, fitted_attribute
from bigsub.linalg.eigenspace import Center
from bigsub.methods.kpca.method import KernelPca
from bigsub.methods.method import Method


def _eigenvectors(fitted: FittedState) -> np.ndarray:
    model = fitted.projection
    if model.landmarks:
        raise AttributeError("Only the exact form has eigenvectors_.")
    return model.coefficients[:-1].T * np.sqrt(model.eigenvalues)


class IncrementalKernelPCA(Incremental):
    """Kernel principal components, learnt block by block, with a bound on their error.

    The exact form takes time quadratic in the number of rows and memory linear in it, and keeps a
    copy of the rows unless they are in a store. On landmarks, time is linear and memory constant.

    Parameters
    ----------
    n_components : By default, all that there are.
    kernel : "rbf", "exponential", "poly", "cosine", "linear", or a function of two rows or of two
        matrices of rows. A model with a function cannot be saved.
    gamma : By default it comes from the first data, and then stays. See `gamma_`.
    degree, coef0 : For "poly", which is `(gamma * x @ y + coef0) ** degree`.
    landmarks : None is exact. A number is exact up to that many rows, and then uses that many
        landmarks. "auto" is exact while that is affordable. See `n_landmarks_`.
    center, spare, batch_size, half_life : As for `IncrementalPCA`.

    Attributes
    ----------
    eigenvalues_, eigenvectors_ : Those of the centred kernel matrix, as in scikit-learn.
    error_bound_ : As for `IncrementalPCA`, in the units of `eigenvalues_`. `missed` is the part
        that is due to the landmarks; with landmarks, `angles` refer to their features only.
    n_landmarks_ : None for the exact form.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 8, 8))
    >>> IncrementalKernelPCA(5).partial_fit(X[:50]).partial_fit(X[50:]).transform(X).shape
    (100, 5)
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

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | ({"landmarks": "none"} if self.landmarks is None else {})

    def _adopt(self, method: Method[Any]) -> Self:
        super()._adopt(method)
        return self.set_params(landmarks=None) if str(self.landmarks) == "none" else self
