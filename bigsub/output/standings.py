"""The results of a comparison, as a table and as a plot."""

import csv
from dataclasses import dataclass

import numpy as np

from bigsub.output.charts import Axis, Band, Chart, Line
from bigsub.output.figures import Paper, save_figure
from bigsub.output.files import replacing
from bigsub.output.page import Section
from bigsub.output.tables import as_cell
from bigsub.storage.place import Place

_HEADINGS = (
    "method n_components accuracy accuracy_low accuracy_high difference difference_low "
    "difference_high seconds n_used metric"
)


@dataclass(frozen=True)
class Standing:
    method: str
    n_components: int
    #: The mean over the repeats, and its 95% interval.
    accuracy: float
    interval: tuple[float, float]
    #: Its accuracy less that of the best, on the same images.
    difference: float
    difference_interval: tuple[float, float]
    #: Of one fit, which may have served smaller values of k too.
    seconds: float
    #: The components that the data gave, which can be fewer than were asked for.
    n_used: int
    metric: str
    #: In each repeat.
    accuracies: list[float]


def write_standings(path: Place, results: list[Standing]) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(_HEADINGS.split())
        for one in results:
            scores = one.accuracy, *one.interval, one.difference, *one.difference_interval
            costs = round(one.seconds, 4), one.n_used, one.metric
            writer.writerow([as_cell(one.method), one.n_components, *scores, *costs])


def plot_standings(path: Place, results: list[Standing], paper: Paper) -> None:
    """Against the components that were really used; or with one k, method by method."""
    distinct = list({(one.method, one.n_used): one for one in results}.values())
    methods = list(dict.fromkeys(one.method for one in distinct))
    scores = 100 * np.array([(one.accuracy, *one.interval) for one in distinct])
    accuracy, counts = Axis.linear("accuracy, %", scores), np.array([o.n_used for o in distinct])
    if len(distinct) == len(methods):
        places, names = (
            np.arange(len(methods)),
            tuple(f"{o.method}, k = {o.n_used}" for o in distinct),
        )
        rows = Axis("", len(places) - 0.5, -0.5, list(map(float, places)), names=names)
        dots = [Line(scores[[place], 0], places[[place]], is_marked=True) for place in places]
        bars = Band(places, scores[:, 1], scores[:, 2], is_bars=True)
        section = Section("", "", [Chart("", accuracy, rows, dots, [bars])])
    else:
        chart = Chart("", Axis.linear("components", counts, whole=True), accuracy)
        # Side by side, so that the intervals do not hide each other.
        nudge = 0.04 * (chart.x.high - chart.x.low) / max(len(methods), 4)
        for number, method in enumerate(methods):
            own = np.array([one.method == method for one in distinct])
            xs = counts[own] + nudge * (number - (len(methods) - 1) / 2)
            chart.lines.append(Line(xs, scores[own, 0], number + 1, is_marked=True))
            chart.bands.append(Band(xs, scores[own, 1], scores[own, 2], number + 1, is_bars=True))
        section = Section("", "", [chart], list(enumerate(methods, 1)))
    with replacing(path) as draft:
        save_figure(section, draft, paper)
