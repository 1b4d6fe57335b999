"""`bigsub.IncrementalPCA`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from sklearn.utils.validation import check_array

from bigsub.data.dataset import unmasked
from bigsub.errors import InputError
from bigsub.estimators.base import FittedState, Incremental, fitted_attribute
from bigsub.linalg.eigenspace import Center, Eigenspace, merge
from bigsub.methods.pca.eigenfaces import Eigenfaces
from bigsub.methods.pca.fold import Fold
from bigsub.methods.pca.method import Pca, PcaState
from bigsub.methods.pca.sizing import usual_block_rows
from bigsub.storage.ids import IdSet


def _pca(fitted: FittedState) -> Pca:
    return cast(Pca, fitted.method)


def _space(fitted: FittedState) -> Eigenspace:
    return _pca(fitted).space(fitted.state)


def _noise_variance(fitted: FittedState) -> float:
    model = fitted.projection
    others = min(len(fitted.state.ids), len(model.mean)) - model.n_components
    return max(model.total_variance - model.variances.sum(), 0.0) / others if others > 0 else 0.0


def _block_rows(fitted: FittedState) -> int:
    return usual_block_rows(_pca(fitted).summarizer(fitted.format.n_features), fitted.format)


class IncrementalPCA(Incremental):
    """Principal components, learnt block by block, with a bound on their error.

    It has the parameters and attributes of scikit-learn's class of this name. An image costs 5 to
    15 times `n_components * d` operations, and memory does not grow with their number.

    Parameters
    ----------
    n_components : By default, as many as the first call's rows and columns allow.
    whiten : Scale each feature to unit variance.
    copy : Has no effect. X is never written to.
    batch_size : Rows in each update. By default it is planned.
    center : "running" follows the mean exactly, "fixed" keeps the first block's, "none" uses 0.
    spare : Extra components carried for accuracy. By default two thirds more, and at least 40.
    half_life : A row's weight halves with each `half_life` rows that follow it.

    Attributes
    ----------
    error_bound_ : True variance i lies between `explained_variance_[i] - error_bound_.rounding`
        and `explained_variance_[i] + error_bound_.variance`. It also has `angles` and
        `reconstruction`.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(100, 8, 8))
    >>> IncrementalPCA(5).partial_fit(X[:50]).partial_fit(X[50:]).transform(X).shape
    (100, 5)
    """

    _method, _counts_components = Pca, True

    components_ = fitted_attribute(lambda fitted: fitted.projection.components)
    mean_ = fitted_attribute(lambda fitted: fitted.projection.mean)
    explained_variance_ = fitted_attribute(lambda fitted: fitted.projection.variances)
    explained_variance_ratio_ = fitted_attribute(lambda fitted: fitted.projection.variance_shares)
    singular_values_ = fitted_attribute(
        lambda fitted: np.sqrt(fitted.projection.variances * _space(fitted).degrees_of_freedom)
    )
    var_ = fitted_attribute(lambda fitted: _space(fitted).column_scatter / _space(fitted).weight)
    noise_variance_ = fitted_attribute(_noise_variance)
    batch_size_ = fitted_attribute(_block_rows)
    error_bound_ = fitted_attribute(lambda fitted: fitted.projection.bound)

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
        center: Center = "running",
        spare: int | None = None,
        half_life: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size
        self.center = center
        self.spare = spare
        self.half_life = half_life

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The flat rows that have the features X."""
        features = check_array(unmasked(X), dtype=[np.float64, np.float32])
        if self.whiten:
            features = features * np.sqrt(self.explained_variance_)
        return features @ self.components_ + self.mean_

    def merge(self, other: IncrementalPCA) -> Self:
        """Add what `other` has learnt, as if its rows had followed this model's."""
        mine, theirs = self._fitted(), other._fitted()
        width = mine.format.n_features
        recipe, spaces = _pca(mine).summarizer(width).recipe, (_space(mine), _space(theirs))
        if theirs.format.n_features != width:
            raise InputError(f"One model has {width} features, and one {other.n_features_in_}.")
        if (_pca(theirs).center, _pca(theirs).half_life) != (recipe.center, recipe.half_life):
            raise InputError("Models can be merged only if they have one center and half_life.")
        if recipe.center == "fixed" and not np.array_equal(spaces[0].mean, spaces[1].mean):
            raise InputError('These models are fixed on different means. Use center="running".')
        space = merge(*spaces, recipe)
        state = PcaState(Fold.of(space, IdSet.span(0, space.count)))
        return self._restore(
            replace(mine, state=state, pin=None, origins=(*mine.pins, *theirs.pins)), {}
        )

    def get_covariance(self) -> np.ndarray:
        """The (d, d) covariance of the probabilistic model: the components, plus even noise."""
        signal = (self.explained_variance_ - self.noise_variance_).clip(0)
        covariance = (self.components_.T * signal) @ self.components_
        return covariance + self.noise_variance_ * np.eye(len(covariance))

    def get_precision(self) -> np.ndarray:
        """The inverse of `get_covariance`."""
        return np.linalg.pinv(self.get_covariance(), hermitian=True)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {"whiten": bool(self.whiten)}

    def _saved_method(self) -> Pca:
        return replace(_pca(self._fitted()), whiten=bool(self.whiten))

    def _projection(self) -> Eigenfaces:
        return replace(self._fitted().projection, whiten=bool(self.whiten))
