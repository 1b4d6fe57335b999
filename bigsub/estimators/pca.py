"""`bigsub.IncrementalPCA`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal, Self, cast

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_array

from bigsub.data.dataset import unmasked
from bigsub.estimators.base import Incremental, fitted_attribute
from bigsub.estimators.fitted import FittedState
from bigsub.linalg.eigenspace import Center, Eigenspace
from bigsub.methods.pca.eigenfaces import Eigenfaces
from bigsub.methods.pca.merging import Member, merged
from bigsub.methods.pca.method import Pca
from bigsub.methods.pca.sizing import usual_block_rows


def _pca(fitted: FittedState) -> Pca:
    return cast(Pca, fitted.method)


def _space(fitted: FittedState) -> Eigenspace:
    return _pca(fitted).space(fitted.state)


def _column_variances(fitted: FittedState) -> np.ndarray:
    space, scale = _space(fitted), fitted.projection.scale
    return space.column_scatter / space.weight * (1 if scale is None else scale**2)


def _noise_variance(fitted: FittedState) -> float:
    model = fitted.projection
    others = min(fitted.count, len(model.mean)) - model.n_components
    return max(model.total_variance - model.variances.sum(), 0.0) / others if others > 0 else 0.0


def _block_rows(fitted: FittedState) -> int:
    return usual_block_rows(_pca(fitted).summarizer_of(fitted.state), fitted.format)


class IncrementalPCA(Incremental):
    """Principal component analysis that learns block by block, and bounds its own error.

    It can replace scikit-learn's class of the same name. The time for a row is proportional to
    ``n_components * n_features``, and memory does not grow with the number of rows.

    Parameters
    ----------
    n_components : int or float, default=None
        The number of components. By default, it is the number of rows or of columns in the first
        call, whichever is smaller. A fraction such as 0.95 gives as many as hold that share of the
        variance.
    whiten : bool, default=False
        Whether `transform` scales each feature to unit variance.
    copy : bool, default=True
        Ignored, because `X` is never modified.
    batch_size : int, default=None
        The number of rows in each update. By default, bigsub chooses it.
    center : {"running", "fixed", "none"}, default="running"
        Subtract the mean of all rows, the mean of the first block, or nothing.
    spare : int, default=None
        The number of extra components that are kept while fitting, for accuracy. By default, it is
        two thirds of `n_components`, and at least 40. For rows of up to 256 values, the default
        keeps every component, so the result is exact.
    half_life : float, default=None
        Halve a row's weight for every `half_life` rows that follow it. By default, all rows have
        the same weight.
    tolerance : float, default=None
        Make as many passes over `X` as it takes to certify that every variance is within this
        fraction of the true one, such as 1e-3. If that cannot be done, the call raises an error.
        A later `partial_fit` cannot read earlier rows again, and so may fail.
    refine : int, default=0
        The number of extra passes over `X`, for accuracy and a much tighter certificate. It applies
        to `fit`, and to the first call to `partial_fit`.
    standardize : bool, default=False
        Whether to divide each column by its standard deviation, as `StandardScaler` does. The
        components, variances and certificate are then those of the rows divided by `scale_`.
    missing : {"error", "impute"}, default="error"
        With "impute", NaN and masked values are filled in from the subspace, in `fit` and in
        `transform`. The certificate is then for the completed rows.



    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The components, as orthonormal rows, with the largest variance first.
    explained_variance_ : ndarray of shape (n_components_,)
        The variance along each component.
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        Each component's share of the total variance.
    singular_values_ : ndarray of shape (n_components_,)
        The singular values of the centred data.
    mean_ : ndarray of shape (n_features,)
        The mean that `transform` subtracts.
    var_ : ndarray of shape (n_features,)
        The variance of each column about `mean_`.
    scale_ : ndarray of shape (n_features,) or None
        What `standardize` divides each column by.
    noise_variance_ : float
        The average variance in the directions that the components leave out.
    error_bound_ : ErrorBound
        The certificate, which says how far the result can be from batch PCA. Its `variances` has
        an interval for each true variance. It also has `angles`, `subspace_angle(j)` and `excess`.
    batch_size_ : int
        The usual number of rows in an update.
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
    >>> from bigsub import IncrementalPCA
    >>> images = load_digits().images
    >>> pca = IncrementalPCA(10).fit(images[:1000]).partial_fit(images[1000:])
    >>> features = pca.transform(images)
    >>> features.shape, pca.inverse_transform(features).shape
    ((1797, 10), (1797, 64))
    >>> print(f"{pca.explained_variance_ratio_.sum():.2f}")
    0.74
    """

    _method, _counts_components, _gathers_batches = Pca, True, True

    components_ = fitted_attribute(lambda fitted: fitted.projection.orthonormal())
    mean_ = fitted_attribute(lambda fitted: fitted.projection.mean)
    explained_variance_ = fitted_attribute(lambda fitted: fitted.projection.variances)
    explained_variance_ratio_ = fitted_attribute(lambda fitted: fitted.projection.variance_shares)
    singular_values_ = fitted_attribute(
        lambda fitted: np.sqrt(fitted.projection.variances * _space(fitted).degrees_of_freedom)
    )
    var_ = fitted_attribute(_column_variances)
    scale_ = fitted_attribute(lambda fitted: fitted.projection.scale)
    noise_variance_ = fitted_attribute(_noise_variance)
    batch_size_ = fitted_attribute(_block_rows)
    error_bound_ = fitted_attribute(lambda fitted: fitted.projection.bound)

    def __init__(
        self,
        n_components: float | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
        center: Center = "running",
        spare: int | None = None,
        half_life: float | None = None,
        tolerance: float | None = None,
        refine: int = 0,
        standardize: bool = False,
        missing: Literal["error", "impute"] = "error",
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size
        self.center = center
        self.spare = spare
        self.half_life = half_life
        self.tolerance = tolerance
        self.refine = refine
        self.standardize = standardize
        self.missing = missing

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from `X`, and discard anything that was learnt before.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, height, width), or Store
            The images, or any other rows of numbers. NumPy, sparse, Dask, Zarr and h5py arrays are
            read in blocks. It may also be an iterable of batches, such as a PyTorch `DataLoader`,
            which is read once.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts. A weight of 2 equals the row given twice.

        Returns
        -------
        self : object
            This estimator.
        """
        return self._fit_anew(X, sample_weight)._warn_if_short()

    def partial_fit(
        self, X: Any, y: Any = None, check_input: bool = True, sample_weight: Any = None
    ) -> Self:
        """Add `X` to what the model has learnt. A call that fails leaves the model unchanged.

        Only `batch_size`, `tolerance` and `whiten` may change between calls.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, height, width), or Store
            The images, or any other rows of numbers. NumPy, sparse, Dask, Zarr and h5py arrays are
            read in blocks.
        y : None
            Ignored.
        check_input : bool, default=True
            Ignored. The input is always checked.
        sample_weight : array-like of shape (n_samples,), default=None
            How many times each row counts. A weight of 2 equals the row given twice.

        Returns
        -------
        self : object
            This estimator.
        """
        earlier = self._fitted_state
        return self._learn(X, self._new_rows(X, earlier, sample_weight), earlier)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Rebuild rows from their features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components_)
            Features, as `transform` returns them.

        Returns
        -------
        rows : ndarray of shape (n_samples, n_features)
            The rebuilt rows. They are flat, even if the model was fitted on images.
        """
        features = check_array(unmasked(X), dtype=[np.float64, np.float32])
        if self.whiten:
            features = features * np.sqrt(self.explained_variance_)
        return features @ self._projection().patterns() + self.mean_

    def merge(self, other: IncrementalPCA) -> Self:
        """Add what another model has learnt, as if its rows had followed this model's.

        Parameters
        ----------
        other : IncrementalPCA
            A fitted model, which is not changed.

        Returns
        -------
        self : object
            This estimator.

        Raises
        ------
        ValueError
            If the models differ in `n_features_in_`, `center` or `half_life`, if `center` is
            "fixed" and their means differ, or if their images were prepared differently.
        """
        mine, theirs = self._fitted(), other._fitted()
        members = [self._member("this model"), other._member("the other")]
        state, stored = merged(members, _pca(mine))
        origins = *mine.pins, *theirs.pins
        return self._restore(mine.changed(state=state, format=stored, origins=origins), {})

    def get_covariance(self) -> np.ndarray:
        """Estimate the covariance of the data, as probabilistic PCA does.

        Returns
        -------
        covariance : ndarray of shape (n_features, n_features)
            A matrix with `explained_variance_` along the components, and `noise_variance_` in every
            other direction.
        """
        signal = (self.explained_variance_ - self.noise_variance_).clip(0)
        covariance = (self.components_.T * signal) @ self.components_
        return covariance + self.noise_variance_ * np.eye(len(covariance))

    def get_precision(self) -> np.ndarray:
        """Invert the covariance that `get_covariance` returns.

        Returns
        -------
        precision : ndarray of shape (n_features, n_features)
            The inverse, or the pseudo-inverse if the covariance is singular.
        """
        return np.linalg.pinv(self.get_covariance(), hermitian=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _member(self, title: str) -> Member:
        fitted, names = self._fitted(), tuple(getattr(self, "feature_names_in_", ()))
        stored = replace(fitted.format, headings=fitted.format.headings or names)
        return Member(title, _pca(fitted), _space(fitted), stored)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {
            name: bool(getattr(self, name)) for name in ("whiten", "standardize")
        }

    def _saved_method(self) -> Pca:
        return replace(_pca(self._fitted()), whiten=bool(self.whiten))

    def _projection(self) -> Eigenfaces:
        model: Eigenfaces = self._fitted().projection
        return model if model.whiten == self.whiten else replace(model, whiten=bool(self.whiten))
