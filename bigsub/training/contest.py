"""One bout of a comparison: a method is fitted to one split, and scored for several values of k."""

import time
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.execution.budget import Budget
from bigsub.execution.runner import Runner
from bigsub.methods.method import Method
from bigsub.recognition.matching import Matcher
from bigsub.recognition.search import Points
from bigsub.storage.ids import IdSet
from bigsub.training.trials import points_of, trial_model

WRONG, RIGHT, UNSCORED = 0, 1, 2


@dataclass(frozen=True)
class Bout:
    #: With the largest of `counts` as its number of components.
    method: Method[Any]
    counts: tuple[int | None, ...]
    #: The rows to fit on. All others are tested.
    training: IdSet


@dataclass(frozen=True)
class Outcome:
    #: (counts, rows): WRONG, RIGHT or UNSCORED.
    marks: np.ndarray
    #: For each count: the components that there were, and the metric.
    n_used: tuple[int, ...]
    metrics: tuple[str, ...]
    seconds: float


@dataclass(frozen=True)
class Contest:
    """What all bouts share."""

    data: Dataset
    #: Each row's person, as a gallery numbers them.
    people: np.ndarray
    classifier: str
    metric: str | None
    budget: Budget

    def __call__(self, bout: Bout) -> Outcome:
        """As one task."""
        with Runner(None, replace(self.budget, remote=False)) as runner:
            return self.fought(bout, runner)

    def fought(self, bout: Bout, runner: Runner) -> Outcome:
        data, started = self.data, time.perf_counter()
        model = trial_model(bout.method, data.select(bout.training), runner)
        seconds, points = time.perf_counter() - started, points_of(model, data, self.people, runner)
        known = np.isin(data.ids.array(), bout.training.array())
        scored = ~known & np.isin(self.people, self.people[known])
        marks = np.full((len(bout.counts), len(data)), UNSCORED, np.uint8)
        used = tuple(min(count or model.n_components, model.n_components) for count in bout.counts)
        metrics = []
        for row, k in zip(marks, used, strict=True):
            fewer = model if k == model.n_components else model.truncated(k)
            metrics.append(self.metric or fewer.metric(data.format))
            some = Points(points.features[:, :k], points.people, points.digests)
            found = Matcher.named(self.classifier, metrics[-1]).nearest(some[scored], some[known])
            row[scored] = found.people[:, 0] == self.people[scored]
        return Outcome(marks, tuple(min(k, model.rank) for k in used), tuple(metrics), seconds)


def shared_fits(
    method: Method[Any], counts: list[int]
) -> list[tuple[Method[Any], tuple[int | None, ...]]]:
    """The fewest fits that serve those values of k, each with the ones that it serves."""
    fits: list[tuple[Method[Any], tuple[int | None, ...]]] = []
    # With its own spare or blocks, each k is cut at a rank that the user means to test.
    is_usual = all(getattr(method, name, None) is None for name in ("spare", "block_size"))
    for count in sorted(counts, reverse=True):
        own = cast(Method[Any], replace(cast(Any, method), n_components=count))
        if fits and is_usual and fits[-1][0].begins_with(own):
            fits[-1] = fits[-1][0], (*fits[-1][1], count)
        else:
            fits.append((own, (count,)))
    return fits or [(method, (None,))]
