"""Models that are fitted in memory on some of the rows, only to be tested on others."""

from collections import deque
from typing import Any

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.execution.runner import Runner
from bigsub.methods.features import project
from bigsub.methods.method import FitContext, Method
from bigsub.methods.projection import Projection
from bigsub.recognition.search import Points
from bigsub.training.loop import learn


def trial_model(method: Method[Any], rows: Dataset, runner: Runner) -> Projection:
    fit = FitContext(rows, runner)
    [state] = deque(learn(method, None, fit), maxlen=1)
    return method.finish(state, fit, None).given(rows)


def points_of(model: Projection, data: Dataset, people: np.ndarray, runner: Runner) -> Points:
    runs = list(project(model, data, runner, digests=True))
    features = np.concatenate([run.values for run in runs])
    return Points(features, people, np.concatenate([run.digests for run in runs]))
