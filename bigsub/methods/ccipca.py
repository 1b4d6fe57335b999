"""Candid covariance-free incremental PCA (Weng, Zhang and Hwang 2003).

Each row depends on all before it, so there is nothing to run in parallel.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from bigsub.errors import InputError, check_count
from bigsub.execution.blas import one_blas_thread
from bigsub.execution.budget import Needs
from bigsub.linalg.axes import largest_entry_signs
from bigsub.methods.method import FitContext, Method
from bigsub.methods.plan import Plan
from bigsub.methods.projection import Linear, Projection
from bigsub.storage.ids import IdSet


@dataclass(frozen=True)
class Estimates:
    #: Each row tends to a component times its variance.
    vectors: np.ndarray
    mean: np.ndarray
    count: int

    @classmethod
    def empty(cls, width: int) -> Estimates:
        return cls(np.empty((0, width)), np.zeros(width), 0)


def absorb_rows(old: Estimates, rows: np.ndarray, k: int, amnesic: float) -> Estimates:
    from scipy.linalg.blas import daxpy, ddot, dscal

    vectors, mean, count = [vector.copy() for vector in old.vectors], old.mean.copy(), old.count
    for row in rows:
        count += 1
        mean += (row - mean) / count
        residual = row - mean
        noise = 1e-20 * ddot(residual, residual)
        # Early on, the full amnesia would give the past a weight below zero.
        share = (1 + min(amnesic, max(count - 2, 0) / 2)) / count
        for number, vector in enumerate(vectors):
            along = ddot(residual, vector) / ddot(vector, vector) ** 0.5
            vectors[number] = vector = daxpy(residual, dscal(1 - share, vector), a=share * along)
            residual = daxpy(vector, residual, a=-ddot(residual, vector) / ddot(vector, vector))
        if len(vectors) < min(k, len(mean)) and (square := ddot(residual, residual)) > noise:
            vectors.append(residual * (square**0.5 / count))
    return Estimates(np.reshape(vectors, (-1, len(mean))), mean, count)


@dataclass(frozen=True)
class CcipcaState:
    ids: IdSet
    estimates: Estimates


@dataclass(frozen=True)
class Ccipca(Method[CcipcaState]):
    name, title = "ccipca", "CCIPCA"
    state_type, projection_type = CcipcaState, Linear

    n_components: int = 100
    amnesic: float = 2.0

    def __post_init__(self) -> None:
        check_count("n_components", self.n_components)
        if not 0 <= self.amnesic < np.inf:
            raise InputError(f"`amnesic` must be a number from 0 up, not {self.amnesic!r}.")

    def plan(self, state: CcipcaState | None, fit: FitContext) -> Plan[CcipcaState] | None:
        start = state or CcipcaState(IdSet(), Estimates.empty(fit.data.format.n_features))
        new = fit.data.select(fit.data.ids - start.ids)

        def steps() -> Iterator[CcipcaState]:
            ids, estimates = start.ids, start.estimates
            for run in new.runs(max(new.chunk_rows, 256)):
                with one_blas_thread():
                    estimates = absorb_rows(estimates, run.read(), self.n_components, self.amnesic)
                yield CcipcaState(ids := ids | run.ids, estimates)

        size = 8 * self.n_components * new.format.n_features
        needs = Needs(3 * size + new.slab_bytes, 0)
        return Plan(steps, len(new), 1, "stream", 0, needs, size) if len(new) else None

    def begins_with(self, fewer: Self) -> bool:
        return True

    def finish(self, state: CcipcaState, fit: FitContext, previous: Projection | None) -> Linear:
        vectors = state.estimates.vectors[: self.n_components]
        scale = largest_entry_signs(vectors) / np.linalg.norm(vectors, axis=1)
        lacking = min(self.n_components, len(state.ids), vectors.shape[1]) - len(vectors)
        components = np.pad(vectors * scale[:, None], ((0, lacking), (0, 0)))
        return Linear(components, state.estimates.mean)
