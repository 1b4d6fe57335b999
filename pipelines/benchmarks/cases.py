"""Timing bigsub beside its fastest peer, for the survey and the targets."""

import math
import re
import signal
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.decomposition import IncrementalPCA

import bigsub
from pipelines.benchmarks import jobs
from pipelines.benchmarks.exact import ExactPca, exact_pca
from pipelines.benchmarks.harness import Options, matrix_rate, print_table

Action = Callable[[], Any]

#: A quick action is repeated for this long in each turn.
TURN_SECONDS = 0.02
#: BLAS threads spin for about 0.1 s after their work, and would slow the other side.
REST_SECONDS = 0.15
#: A round this long is not repeated, because warming up is a negligible part of it.
LONG_SECONDS = 15
EQUAL_ERROR_FACTOR, NEGLIGIBLE_ERROR = 3, 1e-5
HEADINGS = ["Work", "Input", "Interface", "bigsub", "Peer", "Its time", "Lead", "Excess errors"]

_rate = cache(matrix_rate)


@dataclass(frozen=True)
class Case:
    ours: Action
    #: The likely winners come first, so that the others are stopped early.
    peers: dict[str, Action]
    interface: str = "Python"
    exact: ExactPca | None = None
    #: From what an action returns. It is not timed.
    components: Callable[[Any], np.ndarray] = lambda model: model.components_
    #: Undoes bigsub's work before each of its runs. It is not timed.
    reset: Action = lambda: None
    #: The fewest operations that a peer needs, if it could not be stopped once it has started.
    operations: dict[str, float] = field(default_factory=dict)
    shows_memory: bool = False

    def error(self, result: Any) -> float:
        return self.exact.excess_error(self.components(result)) if self.exact else 0.0


@dataclass(frozen=True)
class Row:
    cells: list[str]
    lead: float
    peer: str


def race(work: str, shown: str, case: Case, seconds: float) -> Row:
    """The two sides take turns for about so many seconds, and their medians are compared."""
    peer, remark = _fastest(case) if len(case.peers) > 1 else (next(iter(case.peers)), "")
    sides, rounds, started = (case.ours, case.peers[peer]), [], time.perf_counter()
    is_cold = case.interface == "Python" and len(case.peers) == 1
    while not rounds or time.perf_counter() < started + seconds:
        results, times = zip(_turn(sides[0], case.reset), _turn(sides[1]), strict=True)
        if is_cold and sum(times) < LONG_SECONDS:
            is_cold, started = False, time.perf_counter()
        else:
            rounds.append(times)
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    cells = [work, shown, case.interface, _time(ours), peer + remark, _time(theirs)]
    if case.shows_memory:
        cells[3], cells[5] = (f"{cells[n]}, {_peak(s)}" for n, s in zip((3, 5), sides, strict=True))
    errors = (case.exact.shown_error(case.components(r)) for r in results if case.exact)
    cells += [f"{theirs / ours:.2f}×", " and ".join(errors)]
    print(*filter(None, cells), sep="; ", flush=True)
    return Row(cells, theirs / ours, peer)


def print_rows(rows: Sequence[Sequence[str]], *more_headings: str) -> None:
    print()
    print_table([*HEADINGS, *more_headings], rows)
    print("A lead under 1 is a loss. The errors are bigsub's and the peer's.")


def is_wanted(options: Options, name: str) -> bool:
    return bool(re.search(rf"\b{re.escape(options.only)}", name, re.IGNORECASE))


def describe(rows: Any, *more: str) -> str:
    size = "x".join(map(str, rows.shape[1:]))
    return ", ".join([f"{rows.shape[0]:,} of {size}", str(rows.dtype), *more])


def solved(model: Any) -> Any:
    """bigsub is lazy, so a fit is not over until a result has been read."""
    _ = model.eigenvalues_ if isinstance(model, bigsub.IncrementalKernelPCA) else model.components_
    return model


def pca_fit(rows: Any, k: int, solvers: Sequence[str] = jobs.SOLVERS) -> Case:
    n, d = rows.shape[0], math.prod(rows.shape[1:])
    operations = {"covariance_eigh": n * d**2 + 4 * d**3, "full": 8 * n * d * min(n, d)}
    if d > min(n, 2048):
        solvers = sorted(solvers, key=operations.__contains__)
    return Case(
        lambda: solved(bigsub.IncrementalPCA(k).fit(rows)),
        {name: partial(jobs.learn, name, rows, None, {"n_components": k}) for name in solvers},
        exact=exact_pca(rows, k),
        operations=operations,
    )


def pca_stream(
    rows: np.ndarray, k: int, batch: int, kind: type = bigsub.IncrementalPCA, uses: bool = False
) -> Case:
    """With `uses`, each batch is transformed as soon as it has been learnt."""

    def stream(kind: type, convert: Callable[[np.ndarray], np.ndarray]) -> Any:
        model = kind(k)
        for start in range(0, len(rows), batch):
            model.partial_fit(block := convert(rows[start : start + batch]))
            if uses:
                model.transform(block)
        return solved(model)

    peers = {"IncrementalPCA": partial(stream, IncrementalPCA, jobs.floats)}
    return Case(partial(stream, kind, np.asarray), peers, exact=exact_pca(rows, k))


def pca_transform(training: Any, rows: Any, k: int) -> Case:
    ours = solved(bigsub.IncrementalPCA(k).fit(training))
    solver = "randomized" if isinstance(training, np.ndarray) else "arpack"
    theirs = jobs.learn(solver, training, None, {"n_components": k})
    return Case(lambda: ours.transform(rows), {"PCA": lambda: theirs.transform(jobs.floats(rows))})


def one_more(
    model: Any, rows: np.ndarray, labels: np.ndarray, batch: int, peers: dict[str, Action]
) -> Case:
    """Adding the last `batch` rows to a model of the others, and solving it."""
    old, copies = solved(model.fit(rows[:-batch], labels[:-batch])), []
    return Case(
        lambda: solved(copies.pop().partial_fit(rows[-batch:], labels[-batch:])),
        peers,
        reset=lambda: copies.append(deepcopy(old)),
    )


def _fastest(case: Case) -> tuple[str, str]:
    """The fastest peer of equal accuracy, and a remark on a faster one that falls short."""
    case.reset()
    allowed = max(EQUAL_ERROR_FACTOR * case.error(case.ours()), NEGLIGIBLE_ERROR)
    times, errors, best = {}, {}, math.inf
    for name, action in case.peers.items():
        # Small cases are all tried, since a first call may be slow for reasons of its own.
        limit = 1.2 * best + 0.1
        if (operations := case.operations.get(name, 0)) > 1e9 and operations > limit * _rate():
            continue
        with suppress(TimeoutError, np.linalg.LinAlgError):
            with _stopped_after(limit):
                result, seconds = _turn(action)
            if seconds < 0.1:
                seconds = min(seconds, _turn(action)[1])
            times[name], errors[name] = seconds, case.error(result)
            best = min(best, seconds) if errors[name] <= allowed else best
    chosen = min(times, key=lambda name: (max(errors[name], allowed), times[name]))
    if (quick := min(times, key=times.__getitem__)) == chosen:
        return chosen, ""
    return chosen, f" ({quick} takes {_time(times[quick])} at {errors[quick]:.0e})"


def _turn(action: Action, reset: Action = lambda: None) -> tuple[Any, float]:
    time.sleep(REST_SECONDS)
    times, until = [], time.perf_counter() + TURN_SECONDS
    while not times or time.perf_counter() < until:
        reset()
        started = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - started)
    return result, statistics.median(times)


@contextmanager
def _stopped_after(seconds: float) -> Iterator[None]:
    def stop(*_: object) -> None:
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, min(seconds + REST_SECONDS, 86_400))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _peak(action: Action) -> str:
    """In a run of its own, because tracing slows it."""
    tracemalloc.start()
    try:
        action()
        return f"{tracemalloc.get_traced_memory()[1] / 1e6:,.0f} MB"
    finally:
        tracemalloc.stop()


def _time(seconds: float) -> str:
    unit, name = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{seconds / unit:.{2 if seconds < 10 * unit else 1}f} {name}"
