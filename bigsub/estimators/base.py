"""What the estimators share: they are a scikit-learn face on the engine."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from bigsub.dataset import Dataset, ImageFormat
from bigsub.engine.compute import ambient_runner
from bigsub.engine.job import Job
from bigsub.engine.project import project
from bigsub.engine.registry import Method
from bigsub.engine.retained import Copy, retain
from bigsub.errors import InputError
from bigsub.estimators.inputs import as_dataset
from bigsub.methods.projection import Projection
from bigsub.methods.supervision import Links
from bigsub.notes import note
from bigsub.places import Location
from bigsub.sources.arrays import ArrayData
from bigsub.sources.views import Joined, Renumbered
from bigsub.storage.dependents import record_dependent
from bigsub.storage.folder import Folder
from bigsub.storage.log import kind_of
from bigsub.storage.manifest import check_not_forgotten
from bigsub.storage.model import Model
from bigsub.storage.pin import Pin
from bigsub.storage.store import Store
from bigsub.storage.versions import Snapshot


@dataclass
class Learnt:
    """A state, and the model that follows from it, which is worked out only when it is needed."""

    method: Method
    settings: Any
    format: ImageFormat
    state: Any
    #: Where the data lies, if it all came from one store.
    pin: Pin | None
    #: The rows that the state may have to read again.
    retained: Dataset
    previous: Projection | None = None
    #: Stores that it has learnt from, other than as `pin` says. `forget` must know of those too.
    origins: tuple[Pin, ...] = ()

    @property
    def pins(self) -> tuple[Pin, ...]:
        return (self.pin, *self.origins) if self.pin else self.origins

    @property
    def latest(self) -> Projection | None:
        """The last model that was worked out."""
        return vars(self).get("projection", self.previous)

    @cached_property
    def projection(self) -> Any:
        with ambient_runner(None) as runner:
            job = Job(self.retained, runner, previous=self.previous)
            return self.method.learner.finish(self.settings, self.state, job)


def fitted_attribute(read: Callable[[Learnt], Any]) -> Any:
    def get(estimator: Incremental) -> Any:
        return read(estimator._fitted())

    return property(get)


class Incremental(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    _method: ClassVar[Method]
    _learnt: Learnt | None = None
    n_components: int | None

    n_components_ = fitted_attribute(lambda learnt: learnt.projection.n_components)
    n_samples_seen_ = fitted_attribute(lambda learnt: len(learnt.state.ids))
    _n_features_out = n_components_

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from X alone: (n, d) or (n, h, w), in memory or lazy, or a store."""
        self._learn(X, self._new_rows(X, None), None)
        return self._warn_if_short()

    def partial_fit(self, X: Any, y: Any = None, check_input: bool = True) -> Self:
        """Learn from X as well. If that fails, the model is as it was."""
        return self._learn(X, self._new_rows(X, self._learnt), self._learnt)

    def transform(self, X: Any) -> np.ndarray:
        """The features of X, as an (n, n_components_) array. X is read block by block."""
        return self._features(X)

    def save(self, path: Location) -> None:
        """Write the model to a folder, as a new version if it holds a model already."""
        learnt, projection, model = self._fitted(), self._projection(), Model(path, writing=True)
        settings = msgspec.to_builtins(self._saved_settings(), enc_hook=_plain_number)
        for pin in learnt.pins:
            if kind_of(store := Folder.at(pin.path)) == "store":
                record_dependent(store, "model", path)
                check_not_forgotten([replace(pin, relative_path="")], store)
        if model.published and model.published.threshold:
            note(f"The new version of {model.folder} has no threshold for strangers.")
        copied = learnt.pin is None and len(learnt.retained)
        snapshot = Snapshot(
            method=self._method.name,
            settings=settings,
            format=learnt.format,
            pin=learnt.pin and learnt.pin.seen_from(model.folder),
            n_samples=len(learnt.state.ids),
            state=model.objects.write(learnt.state),
            rows=model.objects.write(Copy.of(learnt.retained)) if copied else None,
            estimator=self._extras(),
            origins=tuple(pin.seen_from(model.folder) for pin in learnt.origins),
        )
        model.publish(model.draft(snapshot, projection, projection.summary()))

    def __sklearn_is_fitted__(self) -> bool:
        return self._learnt is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _settings(self, data: Dataset, earlier: Any) -> Any:
        """The method's settings, from the parameters."""
        raise NotImplementedError

    @classmethod
    def _with_settings(cls, settings: Any) -> Self:
        raise NotImplementedError

    def _saved_settings(self) -> Any:
        return self._fitted().settings

    def _projection(self) -> Projection:
        return self._fitted().projection

    def _extras(self) -> dict[str, Any]:
        names = getattr(self, "feature_names_in_", None)
        return {} if names is None else {"feature_names": names.tolist()}

    def _restore(self, learnt: Learnt, extras: dict[str, Any]) -> Self:
        self._learnt, self.n_features_in_ = learnt, learnt.format.n_features
        if "feature_names" in extras:
            self.feature_names_in_ = np.array(extras["feature_names"], object)
        return self

    def _fitted(self) -> Learnt:
        check_is_fitted(self)
        assert self._learnt is not None
        return self._learnt

    def _known_rows(self, X: Any) -> Dataset:
        validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        data = as_dataset(X, self)
        if data.format.n_features != self.n_features_in_:
            raise InputError(
                f"X has {data.format.n_features} features, but {type(self).__name__} is "
                f"expecting {self.n_features_in_} features as input."
            )
        return data

    def _features(self, X: Any) -> np.ndarray:
        projection, data = self._projection().given(self._fitted().retained), self._known_rows(X)
        with ambient_runner(data) as runner:
            runs = [run.values for run in project(projection, Job(data, runner))]
        return np.concatenate(runs, dtype="f4" if data.format.dtype == "float32" else "f8")

    def _new_rows(self, X: Any, earlier: Learnt | None) -> Dataset:
        if earlier:
            return Renumbered.of(self._known_rows(X), earlier.state.ids.stop)
        data = as_dataset(X, self)
        return data.with_scale() if isinstance(data, ArrayData) else data

    def _learn(
        self, X: Any, new: Dataset, earlier: Learnt | None, links: Links | None = None
    ) -> Self:
        """Learn `new`, the rows of X."""
        settings = self._settings(new, earlier and earlier.settings)
        data = Joined.of(earlier.retained, new) if earlier else new
        state: Any = earlier and earlier.state
        with ambient_runner(data) as runner:
            states = self._method.learner.learn(settings, state, Job(data, runner, links=links))
            [state] = deque(chain([state], states), maxlen=1)
        retained = retain(data.select(data.ids & state.rereads), new.ids)
        pin = X.pin(X.rows.ids) if isinstance(X, Store) else None
        if earlier:
            origins = (*earlier.pins, pin) if pin else earlier.pins
            learnt = Learnt(self._method, settings, earlier.format, state, None, retained)
            return self._restore(replace(learnt, previous=earlier.latest, origins=origins), {})
        validate_data(self, X, reset=True, skip_check_array=True, ensure_2d=False)
        return self._restore(Learnt(self._method, settings, new.format, state, pin, retained), {})

    def _warn_if_short(self) -> Self:
        if self.n_components is not None and (rank := self._projection().rank) < self.n_components:
            message = f"The data has only {rank} components, not {self.n_components}."
            warnings.warn(message, stacklevel=3)
        return self

    def _unchanged(self, settings: Any, earlier: Any, *free: str) -> Any:
        """`settings`, if they differ from the `earlier` ones only in the `free` fields."""
        if earlier is not None:
            now = vars(replace(settings, **{name: getattr(earlier, name) for name in free}))
            for name, before in vars(earlier).items():
                if now[name] != before:
                    raise InputError(
                        f"{name} has changed from {before!r} to {now[name]!r} between calls to "
                        "partial_fit. Set it back, or call fit to start again."
                    )
        return settings


def _plain_number(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise InputError(f"{value!r} cannot be saved: a model holds only arrays, numbers and text.")
