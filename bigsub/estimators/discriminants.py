"""`bigsub.Fisherfaces` and `bigsub.ICDCA`."""

from typing import Any, Self, cast

import numpy as np

from bigsub.data.links import Links
from bigsub.errors import InputError
from bigsub.estimators.base import fitted_attribute
from bigsub.estimators.supervised import Supervised
from bigsub.execution.compute import ambient_runner
from bigsub.methods.discriminant.editing import find_rows, replaced
from bigsub.methods.discriminant.method import Fisher, Icdca
from bigsub.methods.discriminant.scatters import scatters
from bigsub.methods.discriminant.settings import Units
from bigsub.methods.method import FitContext


class Fisherfaces(Supervised):
    """Linear discriminant analysis (LDA) after PCA, learnt block by block.

    The features have unit variance within classes, and `predict` chooses the nearest class mean.
    New classes may appear at any time.

    Parameters
    ----------
    n_components : int, default=None
        The number of components. It is at most `n_pca`, and at most one fewer than the number of
        classes. By default, it is as many as that allows, but at most 100 if `n_pca` is not given.
    n_pca : int, default=None
        The number of principal components that are kept before LDA. For pictures, the default is
        100, or `n_components` if that is more, and the number is limited to the rows minus the
        classes. For a table, the columns are standardised, and the default is all of them.
    spare : int, default=None
        The scatter within classes is kept at rank ``n_pca + spare``. By default, that rank is at
        least three times `n_pca`.
    batch_size : int, default=None
        The number of rows in each update. By default, bigsub chooses it.
    half_life : float, default=None
        Halve a row's weight for every `half_life` rows that follow it. By default, all rows have
        the same weight.
    units : {"auto", "shared", "own"}, default="auto"
        Whether the columns share one unit, as pixels do, or each has its own, as in a table. "auto"
        decides from the data.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The components, as rows. They are not orthonormal.
    mean_ : ndarray of shape (n_features,)
        The mean that `transform` subtracts.
    scale_ : ndarray of shape (n_features,)
        Each column's unit. It is normally 1 for pixels. For a table, it is the standard deviation
        within classes, or infinity if the column is constant.
    classes_ : ndarray of shape (n_classes,)
        The labels that the model holds.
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
    >>> from bigsub import Fisherfaces
    >>> X, y = load_digits(return_X_y=True)
    >>> model = Fisherfaces().fit(X[:500], y[:500]).partial_fit(X[500:1000], y[500:1000])
    >>> model.transform(X).shape
    (1797, 9)
    >>> model.predict(X[:4])
    array([0, 1, 2, 3])
    >>> model.score(X[1000:], y[1000:]) > 0.9
    True
    """

    _method = Fisher

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_pca: int | None = None,
        spare: int | None = None,
        batch_size: int | None = None,
        half_life: float | None = None,
        units: Units = "auto",
    ) -> None:
        self.n_components = n_components
        self.n_pca = n_pca
        self.spare = spare
        self.batch_size = batch_size
        self.half_life = half_life
        self.units = units

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from `X` and `y`, and discard anything that was learnt before.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, height, width), or Store
            The images, or any other rows of numbers. NumPy, sparse, Dask, Zarr and h5py arrays are
            read in blocks. NaN, infinity and masked values are errors.
        y : array-like of shape (n_samples,), default=None
            The labels. It is required unless `X` is a store, whose own labels are the default. A
            row whose label is None or NaN is ignored.

        Returns
        -------
        self : object
            This estimator.
        """
        return self._fit(X, y, None)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Add `X` and `y` to what the model has learnt.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, height, width), or Store
            The images, or any other rows of numbers. NumPy, sparse, Dask, Zarr and h5py arrays are
            read in blocks. NaN, infinity and masked values are errors.
        y : array-like of shape (n_samples,), default=None
            The labels. It is required unless `X` is a store, whose own labels are the default. A
            row whose label is None or NaN is ignored.
        classes : array-like, default=None
            Ignored. A new class may appear in any call.

        Returns
        -------
        self : object
            This estimator.
        """
        return self._teach(X, y, None, self._fitted_state)


class ICDCA(Supervised):
    """Incremental constrained discriminant analysis, which learns from labels and links.

    A must-link says that two rows belong to one class, and a cannot-link says that they do not.
    Rows that share a label or are joined by must-links form a set, which acts as one class. A row
    with only a cannot-link is a set of its own. The components maximise the scatter between sets
    divided by the scatter within them.

    None, NaN and -1 mean that a row has no label. However, -1 is a class if the only labels are -1
    and 1 when it first appears. The model keeps a copy of each row that has no label or link, in
    case you link it later.

    Parameters
    ----------
    n_components : int, default=None
        The number of components. By default, it is one fewer than the number of sets, and at most
        100.
    spare : int, default=None
        The scatter within sets is kept at rank ``n_components + spare``, where `n_components`
        counts as 100 if it is None. By default, that rank is at least 200.
    batch_size : int, default=None
        The number of rows in each update. By default, bigsub chooses it.
    half_life : float, default=None
        Halve a row's weight for every `half_life` rows that follow it. By default, all rows have
        the same weight.
    units : {"auto", "shared", "own"}, default="auto"
        Whether the columns share one unit, as pixels do, or each has its own, as in a table. "auto"
        decides from the data.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The components, as rows. They are scaled so that the shifted scatter within sets is
        whitened. With ``units="shared"``, or links between pictures, they are orthonormal instead.
    trace_ratio_ : float
        The scatter of the features between sets, divided by their scatter within sets.
    shift_ : float
        The regularisation: ``shift_ * scale_**2`` is added to the diagonal of the scatter within
        sets.
    mean_ : ndarray of shape (n_features,)
        The mean that `transform` subtracts.
    scale_ : ndarray of shape (n_features,)
        Each column's unit. It is normally 1 for pixels. For a table, it is the standard deviation
        within classes, or infinity if the column is constant.
    classes_ : ndarray of shape (n_classes,)
        The labels that the model holds.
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
    >>> from bigsub import ICDCA
    >>> X, y = load_digits(return_X_y=True)
    >>> y[1000:] = -1  # these rows have no label
    >>> model = ICDCA().fit(X, y, must_link=[(1, 1000)], cannot_link=[(0, 1000)])
    >>> model = model.partial_fit(None, must_link=[(0, 1002)])  # a link, with no new rows
    >>> model = model.remove(X[10:12], y[10:12])
    >>> model.transform(X).shape
    (1797, 9)
    >>> model.predict(X[:4])
    array([0, 1, 2, 3])
    """

    _method = Icdca

    trace_ratio_ = fitted_attribute(lambda fitted: fitted.projection.trace_ratio)
    shift_ = fitted_attribute(lambda fitted: fitted.projection.shift)

    def __init__(
        self,
        n_components: int | None = None,
        *,
        spare: int | None = None,
        batch_size: int | None = None,
        half_life: float | None = None,
        units: Units = "auto",
    ) -> None:
        self.n_components = n_components
        self.spare = spare
        self.batch_size = batch_size
        self.half_life = half_life
        self.units = units

    def fit(self, X: Any, y: Any = None, *, must_link: Any = None, cannot_link: Any = None) -> Self:
        """Learn from labels, links or both, and discard anything that was learnt before.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, height, width), or Store
            The images, or any other rows of numbers. NumPy, sparse, Dask, Zarr and h5py arrays are
            read in blocks. NaN, infinity and masked values are errors.
        y : array-like of shape (n_samples,), default=None
            The labels. None, NaN and -1 mean that a row has none. If `X` is a store, its own labels
            are the default.
        must_link : array-like of shape (n_links, 2), default=None
            Pairs of rows of the same class, as row numbers from 0. A link between two labels merges
            their classes under the earlier label.
        cannot_link : array-like of shape (n_links, 2), default=None
            Pairs of rows of different classes.

        Returns
        -------
        self : object
            This estimator.
        """
        return self._fit(X, y, _links(must_link, cannot_link))

    def partial_fit(
        self,
        X: Any,
        y: Any = None,
        classes: Any = None,
        *,
        must_link: Any = None,
        cannot_link: Any = None,
    ) -> Self:
        """Add rows, links or both to what the model has learnt.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, height, width), or Store
            The new rows, as for `fit`. After the first call, it can be None, to add only links.
        y : array-like of shape (n_samples,), default=None
            The labels. None, NaN and -1 mean that a row has none. If `X` is a store, its own labels
            are the default.
        classes : array-like, default=None
            Ignored. A new class may appear in any call.
        must_link : array-like of shape (n_links, 2), default=None
            Pairs of rows of the same class. Rows are numbered from 0 across all calls.
        cannot_link : array-like of shape (n_links, 2), default=None
            Pairs of rows of different classes, numbered in the same way.

        Returns
        -------
        self : object
            This estimator.
        """
        return self._teach(X, y, _links(must_link, cannot_link), self._fitted_state)

    def remove(self, X: Any, y: Any = None) -> Self:
        """Take rows out of the model.

        The other rows keep their numbers and their links, and `n_samples_seen_` does not change.
        The means are updated exactly. The scatter within sets is approximate if it has been cut to
        a lower rank. To erase images completely, use a store and `bigsub.forget`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, height, width)
            Labelled or linked rows, exactly as they were added.
        y : array-like of shape (n_samples,), default=None
            Their labels. Without them, rows are found by their values alone.

        Returns
        -------
        self : object
            This estimator.

        Raises
        ------
        ValueError
            If the model does not hold one of the rows, or has a `half_life`.
        """
        return self._replace(X, None, y)

    def move(self, X_old: Any, X_new: Any, y: Any = None) -> Self:
        """Replace the values of some rows, which keep their numbers, labels and links.

        It is exact in the same cases as `remove`.

        Parameters
        ----------
        X_old : array-like of shape (n_samples, n_features) or (n_samples, height, width)
            Labelled or linked rows, exactly as they were added.
        X_new : array-like of the same shape
            Their new values.
        y : array-like of shape (n_samples,), default=None
            Their labels. Without them, rows are found by their values alone.

        Returns
        -------
        self : object
            This estimator.

        Raises
        ------
        ValueError
            If the model does not hold one of the rows, or has a `half_life`.
        """
        return self._replace(X_old, X_new, y)

    def get_scatters(self) -> tuple[np.ndarray, np.ndarray]:
        """Compute the scatter matrices from which the components are found.

        Returns
        -------
        within : ndarray of shape (n_features, n_features)
            The scatter within sets, without the shift.
        between : ndarray of shape (n_features, n_features)
            The scatter between sets, including the part that cannot-links add.
        """
        fitted = self._fitted()
        with ambient_runner(None) as runner:
            found = scatters(
                cast(Icdca, fitted.method), fitted.state, FitContext(fitted.retained, runner)
            )
        axes = found.span.expand(np.eye(len(found.within))) * np.nan_to_num(found.units, posinf=0)
        return axes.T @ found.within @ axes, axes.T @ found.between @ axes

    def _replace(self, X_old: Any, X_new: Any, y: Any) -> Self:
        fitted = self._fitted()
        if cast(Icdca, fitted.method).half_life:
            raise InputError("Rows cannot be removed or moved in a model with a `half_life`.")
        old = self._known_rows(X_old).read()
        new = None if X_new is None else self._known_rows(X_new).read()
        if new is not None and len(new) != len(old):
            raise InputError(f"X_old has {len(old)} rows, and X_new has {len(new)}.")
        positions = find_rows(
            fitted.state, old, self._classes.texts([None] * len(old) if y is None else y, len(old))
        )
        state = replaced(cast(Icdca, fitted.method), fitted.state, positions, old, new)
        return self._restore(fitted.changed(state=state), {})


def _links(must: Any, cannot: Any) -> Links | None:
    if must is None and cannot is None:
        return None
    both = [np.asarray([] if pairs is None else list(pairs)) for pairs in (must, cannot)]
    for name, pairs in zip(("must_link", "cannot_link"), both, strict=True):
        if pairs.size and (pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu"):
            raise InputError(f"{name} must be pairs of row numbers, such as [(0, 3), (1, 2)].")
    return Links.of(both[0], both[1])
