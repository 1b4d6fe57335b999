"""A method from outside the package: the features are the columns that vary most."""

from dataclasses import dataclass

import numpy as np

from bigsub.execution.budget import Needs
from bigsub.methods.method import Method
from bigsub.methods.plan import Plan, Runs
from bigsub.methods.projection import Linear
from bigsub.methods.registry import register
from bigsub.storage.ids import IdSet


@dataclass(frozen=True)
class Moments:
    ids: IdSet
    sums: np.ndarray


def moments(run):
    rows = run.read().astype(np.float64)
    return np.stack([rows.sum(axis=0), np.square(rows).sum(axis=0)])


@dataclass(frozen=True)
class LoudestColumns(Method[Moments]):
    name, title = "loudest", "Loudest columns"
    state_type, projection_type = Moments, Linear

    n_components: int = 10
    run_rows: int = 16

    def plan(self, state, fit):
        start = state or Moments(IdSet(), np.zeros((2, fit.data.format.n_features)))
        runs = Runs(fit.data.ids - start.ids, self.run_rows, self.run_rows)
        needs = Needs(start.sums.nbytes, 24 * self.run_rows * fit.data.format.n_features)

        def steps():
            later = start
            for ids, sums in fit.over_runs("fit", moments, runs, needs):
                yield (later := Moments(later.ids | ids, later.sums + sums))

        return Plan(steps, len(runs.ids), runs.count, needs=needs) if runs.ids else None

    def finish(self, state, fit, previous):
        mean, mean_square = state.sums / len(state.ids)
        loudest = np.argsort(mean**2 - mean_square)[: self.n_components]
        return Linear(np.eye(len(mean))[loudest], mean)


def install():
    register(LoudestColumns)
