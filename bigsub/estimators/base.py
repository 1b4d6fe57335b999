"""What the estimators share: they are scikit-learn's interface to a method."""

from __future__ import annotations

import copy
import inspect
import threading
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted, validate_data

from bigsub.data.arrays.array_data import ArrayData
from bigsub.data.batches import as_array, is_stream, split_batch
from bigsub.data.dataset import Dataset, is_finite
from bigsub.data.links import Links
from bigsub.data.retained import Copy
from bigsub.data.store import Store
from bigsub.data.views import Renumbered
from bigsub.data.weights import Weighted
from bigsub.errors import InputError, check_count
from bigsub.estimators.fitted import FittedState
from bigsub.estimators.inputs import as_dataset, is_plain
from bigsub.estimators.lazy import lazily
from bigsub.execution.compute import ambient_runner
from bigsub.messages import note
from bigsub.methods.features import project, unit_length
from bigsub.methods.method import Method, settings_of, storable
from bigsub.methods.projection import Projection
from bigsub.storage.dependents import record_learner
from bigsub.storage.model import Model
from bigsub.storage.place import Location
from bigsub.storage.versions import Snapshot

#: The settings that scikit-learn has another name for, and those that `partial_fit` may change.
PARAMETERS = {"block_size": "batch_size"}
CHANGEABLE = ("block_size", "whiten", "tolerance")
#: Fewer values are transformed in less time than it takes to plan tasks for them.
FEW_VALUES = 1 << 19

_replacing = threading.Lock()


def fitted_attribute(read: Callable[[FittedState], Any]) -> Any:
    def get(estimator: Incremental) -> Any:
        return read(estimator._fitted())

    return property(get)


class Incremental(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    _method: type[Method[Any]]
    #: Whether `n_components=None` stands for as many as the first rows allow.
    _counts_components = False
    #: Whether `partial_fit` may hold small batches back, and learn them together.
    _gathers_batches = False
    _fitted_state: FittedState | None = None
    n_components: Any = None
    tolerance: float | None = None
    refine: int = 0
    # These are choices of the caller, and not data that a pipeline could route.
    __metadata_request__transform: ClassVar = {"normalize": UNUSED, "lazy": UNUSED}

    n_components_ = fitted_attribute(lambda fitted: fitted.projection.n_components)
    _n_features_out = n_components_

    @property
    def n_samples_seen_(self) -> int:
        return self._given().count

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from `X`, and discard anything that was learnt before.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, height, width), or Store
            The images, or any other rows of numbers. NumPy, sparse, Dask, Zarr and h5py arrays are
            read in blocks. NaN, infinity and masked values are errors. It may also be an iterable
            of batches, such as a PyTorch `DataLoader`, which is read once.
        y : None
            Ignored.

        Returns
        -------
        self : object
            This estimator.
        """
        return self._fit_anew(X)._warn_if_short()

    def partial_fit(self, X: Any, y: Any = None, check_input: bool = True) -> Self:
        """Add `X` to what the model has learnt. A call that fails leaves the model unchanged.

        Only `batch_size`, `tolerance` and `whiten` may change between calls.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, height, width), or Store
            The images, or any other rows of numbers. NumPy, sparse, Dask, Zarr and h5py arrays are
            read in blocks. NaN, infinity and masked values are errors.
        y : None
            Ignored.
        check_input : bool, default=True
            Ignored. The input is always checked.

        Returns
        -------
        self : object
            This estimator.
        """
        return self._learn(X, self._new_rows(X, self._fitted_state), self._fitted_state)

    def transform(self, X: Any, *, normalize: bool = False, lazy: bool = False) -> Any:
        """Compute the features of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, height, width), or Store
            The images, or any other rows of numbers. NumPy, sparse, Dask, Zarr and h5py arrays are
            read in blocks. NaN, infinity and masked values are errors.
        normalize : bool, default=False
            Whether to scale each row's features to a length of 1.
        lazy : bool, default=False
            Whether to return a Dask array, and read nothing yet.

        Returns
        -------
        features : ndarray or Dask array of shape (n_samples, n_components_)
            The features. They are float32 if `X` is, and otherwise float64.
        """
        if not lazy:
            return unit_length(self._features(X)) if normalize else self._features(X)
        data, projection = self._known_rows(X), self._projection().given(self._fitted().retained)
        like: np.ndarray = np.empty(
            (0, projection.n_components), _feature_type(np.dtype(data.format.dtype))
        )
        return lazily(projection, data, like, normalize=normalize)

    def truncated(self, n_components: int) -> Self:
        """Copy the model with only its first components, without fitting it again.

        Parameters
        ----------
        n_components : int
            How many to keep, from 1 to `n_components_`.

        Returns
        -------
        model : object
            A fitted estimator of the same class. This one is not changed.
        """
        check_count("n_components", n_components, most=self.n_components_)
        other: Self = copy.copy(self).set_params(n_components=n_components)
        return other._restore(self._fitted().truncated(n_components), {})

    def save(self, path: Location) -> None:
        """Write the model to a folder, from which `bigsub.load` and the commands can read it.

        Parameters
        ----------
        path : str or path-like
            The model's folder. If it already holds a model, this one is published there as a new
            version.

        Raises
        ------
        ValueError
            If the kernel is a function, or the model has learnt from images that `bigsub.forget`
            has since erased.
        """
        fitted, projection, model = self._fitted(), self._projection(), Model(path, writing=True)
        settings = storable(self._saved_method())
        record_learner(fitted.pins, path)
        if model.published and model.published.threshold:
            note(f"The new version of {model.folder} has no threshold for strangers.")
        copied = fitted.pin is None and len(fitted.retained)
        snapshot = Snapshot(
            method=fitted.method.name,
            settings=settings,
            format=fitted.format,
            pin=fitted.pin and fitted.pin.seen_from(model.folder),
            n_samples=fitted.count,
            state=model.objects.write(fitted.state),
            rows=model.objects.write(Copy.of(fitted.retained)) if copied else None,
            estimator=self._extras(),
            origins=tuple(pin.seen_from(model.folder) for pin in fitted.origins),
        )
        model.publish(snapshot, projection, projection.summary(), projection.metric(fitted.format))

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted_state is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _settings(self) -> dict[str, Any]:
        """Those of the method's settings that are parameters of this class."""
        given = _parameters(type(self).__init__)
        names = {name: PARAMETERS.get(name, name) for name in settings_of(self._method)}
        return {name: getattr(self, ours) for name, ours in names.items() if ours in given}

    def _configured(self, data: Dataset, earlier: Any) -> Method[Any]:
        settings = self._settings()
        check_count("batch_size", settings.get("block_size"))
        check_count("refine", self.refine, least=0)
        if self._counts_components and self.n_components is None:
            count = (
                len(data) if (weights := data.weights()) is None else int(np.ceil(weights).sum())
            )
            most = min(max(count, 1), data.format.n_features)
            settings["n_components"] = earlier.n_components if earlier else most
        for name, value in settings.items() if earlier else ():
            if name not in CHANGEABLE and value != (before := getattr(earlier, name)):
                raise InputError(
                    f"`{name}` has changed from {before!r} to {value!r} between calls to "
                    "partial_fit. Set it back, or call fit to start again."
                )
        return replace(earlier, **settings) if earlier else self._method(**settings)

    def _adopt(self, method: Method[Any]) -> Self:
        """Take the parameters that give this method."""
        self._method = type(method)
        for name in self._settings():
            setattr(self, PARAMETERS.get(name, name), getattr(method, name))
        return self

    def _saved_method(self) -> Method[Any]:
        return self._fitted().method

    def _projection(self) -> Projection:
        return self._fitted().projection

    def _extras(self) -> dict[str, Any]:
        names = getattr(self, "feature_names_in_", None)
        return {} if names is None else {"feature_names": names.tolist()}

    def _restore(self, fitted: FittedState, extras: dict[str, Any]) -> Self:
        with _replacing:
            self._fitted_state, self.n_features_in_ = fitted, fitted.format.n_features
        if "feature_names" in extras:
            self.feature_names_in_ = np.array(extras["feature_names"], object)
        return self

    def _given(self) -> FittedState:
        if self._fitted_state is None:
            check_is_fitted(self)
        assert self._fitted_state is not None
        return self._fitted_state

    def _fitted(self) -> FittedState:
        if (fitted := (given := self._given()).caught_up()) is not given:
            # Another thread may have added rows in the meantime.
            with _replacing:
                if self._fitted_state is given:
                    self._fitted_state = fitted
        return fitted

    def _needs_no_names(self, X: Any) -> bool:
        return type(X) is np.ndarray and not hasattr(self, "feature_names_in_")

    def _known_rows(self, X: Any) -> Dataset:
        if not self._needs_no_names(X):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        data = as_dataset(X, self)
        if data.format.n_features != self.n_features_in_:
            raise InputError(
                f"X has {data.format.n_features} features, but {type(self).__name__} is "
                f"expecting {self.n_features_in_} features as input."
            )
        return data

    def _features(self, X: Any) -> np.ndarray:
        projection = self._projection().given(self._fitted().retained)
        if self._needs_no_names(X) and is_plain(X) and X.size < FEW_VALUES:
            rows = X.reshape(len(X), -1)
            if rows.shape[1] == self.n_features_in_ and is_finite(rows):
                return projection.apply(rows).astype(_feature_type(X.dtype), copy=False)
        data = self._known_rows(X)
        dtype = _feature_type(np.dtype(data.format.dtype))
        features: np.ndarray = np.empty((len(data), projection.n_components), dtype)
        done = 0
        with ambient_runner(data) as runner:
            for run in project(projection, data, runner):
                features[done : (done := done + len(run.values))] = run.values
        return features

    def _new_rows(self, X: Any, earlier: FittedState | None, weights: Any = None) -> Dataset:
        data: Dataset
        if earlier:
            data = Renumbered.of(self._known_rows(X), earlier.ids.stop)
        elif isinstance(data := as_dataset(X, self), ArrayData):
            data = data.with_scale()
        return data if weights is None else Weighted.of(data, weights)

    def _learn(
        self, X: Any, new: Dataset, earlier: FittedState | None, links: Links | None = None
    ) -> Self:
        """Learn `new`, the rows of X."""
        method = self._configured(new, earlier.method if earlier else None)
        pin = X.pin(X.rows.ids) if isinstance(X, Store) else None
        if not earlier:
            fitted = FittedState.of(method, new, links, pin, self.refine)
            if not self._needs_no_names(X):
                validate_data(self, X, reset=True, skip_check_array=True, ensure_2d=False)
            return self._restore(fitted, {})
        # A block size asks for the paper's update, block by block. A tolerance can fail a call.
        gathers = self._gathers_batches and not (getattr(self, "batch_size", 0) or self.tolerance)
        gathers = gathers and new.weights() is None and getattr(self, "missing", "") != "impute"
        is_in_memory = len(new) and not new.is_portable and not hasattr(X, "nnz")
        if gathers and is_in_memory and method == earlier.method and links is None and not pin:
            return self._restore(earlier.with_rows_waiting(new), {})
        fitted = earlier.with_rows(method, new, links)
        return self._restore(fitted.changed(origins=(*fitted.pins, pin)) if pin else fitted, {})

    def _fit_anew(self, X: Any, weights: Any = None) -> Self:
        if not is_stream(X):
            return self._learn(X, self._new_rows(X, None, weights), None)
        if weights is not None:
            raise InputError("For batches with weights, call partial_fit on each.")
        return self._fit_stream(X)

    def _fit_stream(self, batches: Iterable[Any]) -> Self:
        if self.refine:
            raise InputError("`refine` must read the rows again, and an iterable is read once.")
        trial = clone(self)
        for images, labels in map(split_batch, batches):
            rows = (
                images if hasattr(images, "columns") or hasattr(images, "nnz") else as_array(images)
            )
            trial.partial_fit(rows, None if labels is None else as_array(labels))
        if trial._fitted_state is None:
            raise InputError("X gave no batches. An iterator can be gone through only once.")
        trial._projection()
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(trial))
        return self

    def _warn_if_short(self) -> Self:
        if (self.n_components or 0) >= 1 and (rank := self._projection().rank) < self.n_components:
            message = f"The data has only {rank} components, not {self.n_components}."
            warnings.warn(message, stacklevel=3)
        return self


def _feature_type(dtype: np.dtype) -> type:
    return np.float32 if dtype.type is np.float32 else np.float64


@cache
def _parameters(initializer: Callable[..., None]) -> Collection[str]:
    return inspect.signature(initializer).parameters
