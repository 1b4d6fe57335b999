"""`bigsub.Fisherfaces` and `bigsub.ICDCA`."""

from dataclasses import replace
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
    """LDA within the leading principal components, learnt block by block.

    New classes may appear at any time. Features have unit variance within classes, and `predict`
    names the nearest class mean.

    Parameters
    ----------
    n_components : By default, one fewer than there are classes, and at most `n_pca`.
    n_pca : Principal components. For pictures 100 by default, and never more than rows minus
        classes. For a table, all by default; they are those of its standardised columns.
    units : As for `ICDCA`.
    spare, batch_size, half_life : As for `IncrementalPCA`.

    Examples
    --------
    >>> X, y = np.random.default_rng(0).normal(size=(90, 8, 8)), np.arange(90) // 30
    >>> Fisherfaces().partial_fit(X[:45], y[:45]).partial_fit(X[45:], y[45:]).transform(X).shape
    (90, 2)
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
        """Learn from X alone. A store brings its own labels."""
        return self._fit(X, y, None)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Learn from X as well. There is no need to announce the `classes`."""
        return self._teach(X, y, None, self._fitted_state)


class ICDCA(Supervised):
    """Incremental constrained discriminant analysis, from labels, must-links and cannot-links.

    `components_` maximise `trace_ratio_`, the scatter between sets over that within them, to whose
    diagonal `shift_ * scale_**2` is added. For pictures they are orthonormal. For a table they are
    orthonormal once that scatter is whitened, so features have unit variance within sets.

    They are solved when they are needed. None, NaN and -1 stand for no label, unless the only other
    label is 1 when it comes. Rows with neither label nor link are held, for links to come.

    Parameters
    ----------
    n_components : By default, one fewer than there are sets, and at most 100.
    spare : Sw is carried at rank `n_components + spare`. By default that is at least 200.
    batch_size, half_life : As for `IncrementalPCA`.
    units : "shared" takes the columns for pixels, and is the paper's plain form. "own" takes them
        for a table's, each with a unit of its own. "auto" tells which from the data.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(6, 4))
    >>> model = ICDCA().fit(X, must_link=[(0, 1), (2, 3)], cannot_link=[(0, 2)])
    >>> model.partial_fit(X + 1, must_link=[(4, 7)]).transform(X).shape
    (6, 2)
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
        """Learn from X alone. Links are pairs of row numbers."""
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
        """Learn from X as well, which may be None. Row numbers count all rows so far."""
        return self._teach(X, y, _links(must_link, cannot_link), self._fitted_state)

    def remove(self, X: Any, y: Any = None) -> Self:
        """Take out rows that were added with these labels. Other rows keep their numbers."""
        return self._replace(X, None, y)

    def move(self, X_old: Any, X_new: Any, y: Any = None) -> Self:
        """Give new values to rows that were added with these labels."""
        return self._replace(X_old, X_new, y)

    def get_scatters(self) -> tuple[np.ndarray, np.ndarray]:
        """Sw, without the shift, and Sb, as (d, d) arrays."""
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
        self._fitted_state = replace(
            fitted, state=state, pin=None, previous=fitted.latest, origins=fitted.pins
        )
        return self


def _links(must: Any, cannot: Any) -> Links | None:
    if must is None and cannot is None:
        return None
    both = [np.asarray([] if pairs is None else list(pairs)) for pairs in (must, cannot)]
    for name, pairs in zip(("must_link", "cannot_link"), both, strict=True):
        if pairs.size and (pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu"):
            raise InputError(f"{name} must be pairs of row numbers, such as [(0, 3), (1, 2)].")
    return Links.of(both[0], both[1])
