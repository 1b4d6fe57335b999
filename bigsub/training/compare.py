"""`bigsub compare`."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.opening import Data, open_data
from bigsub.data.splits import Splitter
from bigsub.errors import InputError, check_count
from bigsub.execution.budget import Needs
from bigsub.execution.compute import Compute
from bigsub.execution.runner import Runner
from bigsub.ingestion.reading import several
from bigsub.messages import Progress, note, silent
from bigsub.methods.registry import USUALLY_COMPARED
from bigsub.output.figures import SUFFIXES, Paper
from bigsub.output.files import check_output
from bigsub.output.standings import Standing, plot_standings, write_standings
from bigsub.recognition.evaluate import check_labels
from bigsub.recognition.gallery import number_people
from bigsub.recognition.intervals import Marks
from bigsub.recognition.matching import Matcher
from bigsub.storage.ids import IdSet
from bigsub.storage.place import Location
from bigsub.training.contest import UNSCORED, Bout, Contest, Outcome, shared_fits
from bigsub.training.ledger import Ledger
from bigsub.training.request import FitRequest

USUAL_SPLITS, MOST_SPLITS, MOST_ENTRIES = 10, 1000, 1000
#: With no more values than this, a whole fit is one task, which needs so many bytes for each.
MOST_TASK_VALUES, TASK_BYTES_A_VALUE = 1 << 27, 16


@dataclass(frozen=True)
class Compared:
    #: By method as given, and then by k.
    results: list[Standing]
    n_images: int
    n_labels: int
    #: Each fold of each repeat counts as one.
    n_splits: int
    #: Those made by this call, and those that an interrupted one had left.
    n_fits: int
    n_resumed: int
    seconds: float


def compare(
    data: Location | Data,
    *,
    method: str | Sequence[str] = (),
    n_components: int | Sequence[int] = (),
    per_label: int | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    seed: int = 0,
    classifier: str = "neighbor",
    metric: str | None = None,
    csv: Location | None = None,
    plot: Location | None = None,
    width: str | float | None = None,
    height: str | float | None = None,
    dpi: int = 200,
    overwrite: bool = False,
    checkpoint: Location | None = None,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Compared:
    """Measure the accuracy of methods and numbers of components, all on the same random splits.

    Give either `per_label` or `folds`. No store is copied and no model is kept. Exact copies of an
    image stay on one side. After an interruption, the same call resumes.

    Parameters
    ----------
    data : str, path-like or Data
        Labelled images: a store, an array file or shards.
    method : str or sequence of str, default=()
        Each is a method of `fit`, and may have settings after a colon, as in
        ``"kpca:kernel=poly,degree=2"``. By default: "pca", "kpca", "fisher" and "icdca".
    n_components : int or sequence of int, default=()
        The values of k to try with each method. By default, each has its own default.
    per_label : int, default=None
        Train on this many of each person's images, and test on the rest, as `split` does.
    folds : int, default=None
        Deal each person's images into this many folds, and test on each fold in turn.
    repeats : int, default=None
        How many times to split anew. The default is 10 with `per_label`, and 1 with `folds`.
    seed : int, default=0
        The seed of the first repeat. Each further one has the next.
    classifier : {"neighbor", "mean"}, default="neighbor"
        Compare with each training image, or with each person's mean.
    metric : {"euclidean", "cosine"}, default=None
        The distance between features. By default, each model has the one that suits it.
    csv : str or path-like, default=None
        A .csv file to write the results to.
    plot : str or path-like, default=None
        A .png, .jpg, .svg or .pdf file in which to plot the accuracy against k.
    width : str or number, default=None
        Of the plot, as for `draw`.
    height : str or number, default=None
        Of the plot, as for `draw`.
    dpi : int, default=200
        The plot's pixels in an inch.
    overwrite : bool, default=False
        Whether to replace `csv` and `plot` if they exist.
    checkpoint : str or path-like, default=None
        The folder that keeps finished fits' scores until the end. By default, it is in the user's
        cache folder.
    compute : Compute, default=None
        Where to compute. By default, this machine's cores are used.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Compared
        Its `results` has an item for each method and k, with `method`, `n_components`, `accuracy`,
        its 95% `interval`, the paired `difference` from the best, and the `seconds` of a fit. See
        docs/json.md.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> found = bigsub.compare("digits.npz", method="pca", n_components=[2, 20], folds=5)
    >>> [(one.n_components, round(one.accuracy, 1)) for one in found.results]
    [(2, 0.6), (20, 1.0)]
    """
    started, paper = time.monotonic(), Paper.of(width, height, dpi)
    if plot is None and paper != Paper():
        raise InputError("`width`, `height` and `dpi` are those of a `plot`. Give that too.")
    Matcher.named(classifier, metric or "euclidean")
    entries = _entries(several(method) or USUALLY_COMPARED, np.ravel(n_components).tolist())
    opened = open_data(data)
    table, picture = (
        None if out is None else check_output(out, suffixes, overwrite, opened.inputs)
        for out, suffixes in ((csv, [".csv"]), (plot, SUFFIXES))
    )
    rows, labels = opened.rows, opened.rows.labels()
    check_labels(labels, opened.path)
    splits = _splits(rows, per_label, folds, repeats, seed)
    names, people = number_people(labels)
    _check_scored(splits, people, rows)
    bouts = [Bout(fit, counts, ids) for _, fit, counts in entries for ids in chain(*splits)]
    ledger = Ledger.at(checkpoint, f"{opened.path} {opened.identity()} {classifier} {metric}")
    outcomes = list(map(ledger.get, bouts))
    waiting = [number for number, outcome in enumerate(outcomes) if outcome is None]

    with (compute or Compute()).runner(rows) as runner:
        contest = Contest(rows, people, classifier, metric, runner.budget)
        progress("compare", 0, len(waiting))
        fought = _fought(contest, [bouts[number] for number in waiting], runner)
        for done, (number, outcome) in enumerate(zip(waiting, fought, strict=True), 1):
            ledger.put(bouts[number], outcome)
            outcomes[number] = outcome
            progress("compare", done, len(waiting))

    results = _standings(entries, filter(None, outcomes), splits, people)
    if table:
        write_standings(table, results)
    if picture:
        plot_standings(picture, results, paper)
    for bout in bouts:
        ledger.drop(bout)
    counts = sum(map(len, splits)), len(waiting), len(bouts) - len(waiting)
    n_labels = sum(map(bool, names))
    return Compared(results, len(rows), n_labels, *counts, time.monotonic() - started)


#: A method as it was given, one fit of it, and the values of k that this serves.
Entry = tuple[str, Any, tuple[int | None, ...]]


def _entries(methods: Sequence[str], counts: list[int]) -> list[Entry]:
    for count in counts:
        check_count("n_components", count)
    if len(methods) * len(counts) > MOST_ENTRIES:
        raise InputError(f"At most {MOST_ENTRIES:,} pairs of a method and a k can be compared.")
    entries = []
    for text in dict.fromkeys(methods):
        request = FitRequest.parsed(text)
        for name in {"weights", *["n_components"] * bool(counts)} & request.settings.keys():
            raise InputError(f"{text} cannot be compared with its own {name}. Leave that out.")
        fits = shared_fits(request.resolved(None), list(set(counts)))
        entries += [(text, fit, served) for fit, served in reversed(fits)]
    return entries


def _splits(
    rows: Dataset, per_label: int | None, folds: int | None, repeats: int | None, seed: int
) -> list[list[IdSet]]:
    """For each repeat, the training rows of each of its folds."""
    if (per_label is None) == (folds is None):
        raise InputError("Give either `per_label` or `folds`, to say how the images are divided.")
    check_count("per_label", per_label)
    check_count("folds", folds, least=2, most=min(len(rows), MOST_SPLITS))
    check_count("repeats", repeats, most=MOST_SPLITS // (folds or 1))
    check_count("seed", seed, least=0)
    splitter, ids = Splitter.of(rows), rows.ids.array()
    seeds = range(seed, seed + (repeats or (1 if folds else USUAL_SPLITS)))
    if folds is None:
        return [[IdSet.of(ids[splitter.training(per_label, None, one)])] for one in seeds]
    dealt = map(partial(splitter.folds, folds), seeds)
    return [[IdSet.of(ids[own != fold]) for fold in np.unique(own)] for own in dealt]


def _check_scored(splits: list[list[IdSet]], people: np.ndarray, rows: Dataset) -> None:
    masks = (np.isin(rows.ids.array(), ids.array()) for ids in splits[0])
    scored = set().union(*(np.intersect1d(people[mask], people[~mask]).tolist() for mask in masks))
    if not scored:
        raise InputError("That would leave nobody with images on both sides. Train on fewer.")
    if untested := len(set(people[rows.labels() != ""].tolist()) - scored):
        note(f"{untested:,} of the people have too few images to be tested.")


def _fought(contest: Contest, bouts: list[Bout], runner: Runner) -> Iterator[Outcome]:
    """Small fits run side by side. A large one has all the workers to itself."""
    values = len(contest.data) * contest.data.format.n_features
    needs = Needs(0, TASK_BYTES_A_VALUE * values + (128 << 20))
    if values <= MOST_TASK_VALUES and runner.budget.fits(needs):
        return runner.map("compare", contest, bouts, needs)
    return (contest.fought(bout, runner) for bout in bouts)


def _standings(
    entries: list[Entry], outcomes: Iterator[Outcome], splits: list[list[IdSet]], people: np.ndarray
) -> list[Standing]:
    found = []
    for text, _, counts in entries:
        repeats = [[next(outcomes) for _ in folds] for folds in splits]
        found += [_Column(text, k, at, repeats) for at, k in reversed(list(enumerate(counts)))]
    best = max(found, key=lambda column: Marks(column.marks(), people).mean).marks()
    return [column.standing(best, people) for column in found]


@dataclass(frozen=True)
class _Column:
    """One method with one k, which is at `place` in the outcomes of each fold of each repeat."""

    method: str
    count: int | None
    place: int
    repeats: list[list[Outcome]]

    def marks(self) -> np.ndarray:
        """An image is scored in one fold of a repeat at most."""
        marks = np.array([np.min([o.marks[self.place] for o in own], 0) for own in self.repeats])
        return np.where(marks == UNSCORED, np.float32("nan"), marks)

    def standing(self, best: np.ndarray, people: np.ndarray) -> Standing:
        own, every = Marks(self.marks(), people), list(chain(*self.repeats))
        behind, used = Marks(own.values - best, people), max(o.n_used[self.place] for o in every)
        return Standing(
            method=self.method,
            n_components=self.count or used,
            accuracy=own.mean,
            interval=own.interval(),
            difference=behind.mean,
            difference_interval=behind.interval_of_difference(),
            seconds=float(np.mean([outcome.seconds for outcome in every])),
            n_used=used,
            metric=every[0].metrics[self.place],
            accuracies=own.by_split().tolist(),
        )
