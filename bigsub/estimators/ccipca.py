"""`bigsub.CCIPCA`."""

from __future__ import annotations

from typing import Self

import numpy as np

from bigsub.dataset import Dataset
from bigsub.engine.ccipca import CcipcaSettings
from bigsub.engine.registry import METHODS
from bigsub.estimators.base import Incremental, Learnt, fitted_attribute


def _variances(learnt: Learnt) -> np.ndarray:
    found = np.linalg.norm(learnt.state.estimates.vectors, axis=1)
    return np.pad(found, (0, learnt.projection.n_components - len(found)))


class CCIPCA(Incremental):
    """Candid covariance-free incremental PCA: the baseline of the first paper.

    It takes one row at a time, and has no certificate. Its components are only nearly orthogonal.
    Prefer `IncrementalPCA` for anything but comparison.

    Parameters
    ----------
    n_components : By default, as many as the first call's rows and columns allow.
    amnesic : A new row weighs `1 + amnesic` times its share, so that early estimates fade.
    """

    _method = METHODS["ccipca"]

    components_ = fitted_attribute(lambda learnt: learnt.projection.components)
    mean_ = fitted_attribute(lambda learnt: learnt.projection.mean)
    explained_variance_ = fitted_attribute(_variances)

    def __init__(self, n_components: int | None = None, *, amnesic: float = 2.0) -> None:
        self.n_components = n_components
        self.amnesic = amnesic

    def _settings(self, data: Dataset, earlier: CcipcaSettings | None) -> CcipcaSettings:
        default = earlier.n_components if earlier else min(len(data), data.format.n_features)
        k = default if self.n_components is None else self.n_components
        return self._unchanged(CcipcaSettings(k, self.amnesic), earlier)

    @classmethod
    def _with_settings(cls, settings: CcipcaSettings) -> Self:
        return cls(settings.n_components, amnesic=settings.amnesic)
