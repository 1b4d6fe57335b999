"""What the estimators that take labels share."""

from __future__ import annotations

import re
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import pairwise_distances_argmin
from sklearn.utils import column_or_1d

from bigsub.data.batches import is_stream
from bigsub.data.dataset import Dataset
from bigsub.data.links import Links
from bigsub.data.store import Store
from bigsub.data.views import Labelled
from bigsub.errors import InputError
from bigsub.estimators.base import Incremental, fitted_attribute
from bigsub.estimators.fitted import FittedState
from bigsub.methods.discriminant.state import ABSENT
from bigsub.storage.ids import IdSet
from bigsub.storage.text import TEXT, UNLABELLED, as_labels

_WHOLE = re.compile(r"0|-?[1-9]\d*")
_NEEDS_LABELS = "{} requires y to be passed, but the target y is None."


@dataclass(frozen=True)
class Classes:
    """A method knows labels as text. This gives them back as they came."""

    originals: dict[str, Any] = field(default_factory=dict)
    #: Whether -1 stands for no label. None until it has been seen.
    skips_minus_one: bool | None = None

    def including(self, y: Any, count: int, known: set[str], *, partly_labelled: bool) -> Classes:
        values, skips = _checked(y, count), self.skips_minus_one
        seen = dict(zip(as_labels(values), values.tolist(), strict=True))
        if skips is None and "-1" in seen:
            is_class = "-1" in known or {*seen, *known, *self.originals} - {UNLABELLED} == {
                "-1",
                "1",
            }
            skips = partly_labelled and not is_class
        return Classes(seen | self.originals, skips)

    def texts(self, y: Any, count: int) -> np.ndarray:
        texts = as_labels(_checked(y, count))
        return np.where(texts == "-1", UNLABELLED, texts) if self.skips_minus_one else texts

    def values(self, texts: np.ndarray) -> np.ndarray:
        # A model that the command fitted knows its labels only as text.
        has_numbers = any(isinstance(value, int) for value in self.originals.values())
        whole = {text: int(text) for text in texts if has_numbers and _WHOLE.fullmatch(text)}
        values = [self.originals.get(text, whole.get(text, text)) for text in texts]
        return np.array(values, TEXT if len(set(map(type, values))) > 1 else None)


class Supervised(ClassifierMixin, Incremental):
    _classes, _gathers_batches = Classes(), True

    components_ = fitted_attribute(lambda fitted: fitted.projection.components)
    mean_ = fitted_attribute(lambda fitted: fitted.projection.mean)

    @property
    def scale_(self) -> np.ndarray:
        """Each column's unit: 1 for pixels, and infinite for a table's column that is constant."""
        scale = self._fitted().projection.scale
        return np.ones(self.n_features_in_) if scale is None else scale

    @property
    def classes_(self) -> np.ndarray:
        state = self._fitted().state
        texts = state.supervision.classes[
            np.unique(state.supervision.labels[state.digests != ABSENT])
        ]
        values = self._classes.values(texts[texts != UNLABELLED])
        return values if values.dtype == TEXT else np.sort(values)

    def predict(self, X: Any) -> np.ndarray:
        """Give each row the label of the class whose mean features are nearest.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, height, width), or Store
            The images, or any other rows of numbers. NumPy, sparse, Dask, Zarr and h5py arrays are
            read in blocks. NaN, infinity and masked values are errors.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The labels. If the model has only links and no labels, each entry is the number of the
            first row in the nearest set.
        """
        features, model = self._features(X), self._fitted().projection
        named = model.labels != UNLABELLED
        if not named.any():
            return model.first_rows[pairwise_distances_argmin(features, model.centres)]
        nearest = pairwise_distances_argmin(features, model.centres[named])
        return self._classes.values(model.labels[named])[nearest]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy of `predict`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, height, width), or Store
            The images, or any other rows of numbers. NumPy, sparse, Dask, Zarr and h5py arrays are
            read in blocks. NaN, infinity and masked values are errors.
        y : array-like of shape (n_samples,)
            The true labels. They are compared as text, so 3 matches "3".
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. By default, all are equal.

        Returns
        -------
        accuracy : float
            The share of rows that get the right label, from 0 to 1.
        """
        named = as_labels(self.predict(X))
        return float(np.average(named == as_labels(_checked(y, len(named))), weights=sample_weight))

    def _fit(self, X: Any, y: Any, links: Links | None) -> Self:
        if is_stream(X):
            if y is not None or links is not None:
                raise InputError("With an iterable, each batch must bring its own labels: (X, y).")
            return self._fit_stream(X)
        if y is None and links is None and not isinstance(X, Store):
            raise InputError(_NEEDS_LABELS.format(type(self).__name__))
        # Solving can fail too, and the model must then be as it was.
        trial = copy(self)._teach(X, y, links, None)._warn_if_short()
        trial._projection()
        self.__dict__ = trial.__dict__
        return self

    def _teach(self, X: Any, y: Any, links: Links | None, earlier: FittedState | None) -> Self:
        classes, takes_links = self._classes if earlier else Classes(), self._method.takes_links
        seen = earlier.ids if earlier else IdSet()
        if earlier and (X is None or getattr(X, "shape", (1,))[0] == 0):
            new: Dataset = earlier.retained.select(IdSet())
        else:
            new = self._new_rows(X, earlier)
        if y is not None and len(new):
            known = set(earlier.state.supervision.classes) if earlier else set()
            classes = classes.including(y, len(new), known, partly_labelled=takes_links)
            new = Labelled(new, new.format, new.ids, classes.texts(y, len(new)))
        elif not takes_links and not isinstance(X, Store):
            raise InputError(_NEEDS_LABELS.format(type(self).__name__))
        self._learn(X, new, earlier, links and _by_id(links, seen | new.ids))
        self._classes = classes
        if not earlier and isinstance(X, Store) and (new.labels() != X.labels).any():
            # A refit from the store would not have these labels.
            self._fitted_state = replace(self._fitted(), origins=self._fitted().pins)
        return self

    def _extras(self) -> dict[str, Any]:
        originals = self._classes.originals.items()
        numbers = {text: v for text, v in originals if text and isinstance(v, int | float)}
        return super()._extras() | {"classes": vars(replace(self._classes, originals=numbers))}

    def _restore(self, fitted: FittedState, extras: dict[str, Any]) -> Self:
        if "classes" in extras:
            self._classes = Classes(**extras["classes"])
        return super()._restore(fitted, extras)


def _checked(y: Any, count: int) -> np.ndarray:
    # As objects, so that a long number beside None or NaN is not rounded to a float.
    if np.ma.is_masked(y) or (hasattr(y, "isna") and np.any(y.isna())):
        missing = y.mask if np.ma.is_masked(y) else y.isna()
        y = np.where(missing, np.array(None), np.asarray(y.astype(object)))
    is_mixed = isinstance(y, list | tuple) and len(set(map(type, y))) > 1
    values = np.atleast_1d(np.asarray(y, object if is_mixed else None))
    if values.ndim > 1 or values.dtype.kind == "c":
        values = column_or_1d(values, warn=True)
    if len(values) != count:
        raise InputError(f"X has {count} rows, and y has {len(values)} labels.")
    if values.dtype.kind == "f":
        given = values[~np.isnan(values)]
        if np.isinf(given).any() or (given % 1).any():
            raise InputError("Unknown label type: y holds continuous values, and not classes.")
    return values


def _by_id(links: Links, ids: IdSet) -> Links:
    if len(links.pairs) and not 0 <= links.pairs.min() <= links.pairs.max() < len(ids):
        wrong = links.pairs[(links.pairs < 0) | (links.pairs >= len(ids))][0]
        raise InputError(f"A link names row {wrong}, and the rows so far are 0 to {len(ids) - 1}.")
    return replace(links, pairs=ids.array()[links.pairs])
