"""The sections that are one chart each."""

import numpy as np

from bigsub.methods.projection import Scree
from bigsub.output.charts import Axis, Band, Chart, Line
from bigsub.output.page import Section
from bigsub.recognition.measures import Roc
from bigsub.recognition.scoring import Scores
from bigsub.storage.versions import Threshold

CURVE_POINTS = 200


def spectrum(scree: Scree, rank: int) -> Section:
    rank = min(rank, len(scree.values))
    numbers, values, name = np.arange(1, rank + 1), scree.values[:rank], scree.quantity
    x = Axis.linear("component", numbers, whole=True)
    if bound := scree.bound:
        lows, highs = np.maximum(bound.variances[:rank, 0], values / 10), bound.variances[:rank, 1]
        chart = Chart("Spectrum", x, Axis.logarithmic(name, np.r_[lows, highs]))
        chart.bands.append(Band(numbers, lows, highs))
        text = f"The line is the model's {name}. The batch one lies in the band. {scree.certified}"
    else:
        chart = Chart("Spectrum", x, Axis.logarithmic(name, values))
        text = f"The line is each component's {name}. This method has no certificate."
    chart.lines.append(Line(numbers, values, is_marked=len(values) <= 30))
    if len(values) <= 30:
        chart.add_dots(numbers, values, [1] * len(values), [f"{value:.4g}" for value in values])
    return Section("Spectrum", text, [chart], wide=False)


def ranks(accuracies: list[float], n_scored: int, asides: str) -> Section:
    series = {rank: 100 * share for rank, share in enumerate(accuracies, 1)}
    chart = Chart.of_series("Rank-k accuracy", "rank k", "accuracy, %", series)
    text = f"How often the right person is among the k nearest, for {n_scored:,} images.{asides}"
    return Section("Rank-k accuracy", text, [chart], wide=False)


def roc(curve: Roc, n_pairs: int) -> Section:
    least = max(curve.false_accepts[curve.false_accepts > 0].min(), 1e-4)
    rates = np.geomspace(min(least, 0.1), 1, CURVE_POINTS)
    found = curve.true_accepts[np.searchsorted(curve.false_accepts, rates, "right") - 1]
    x = Axis.logarithmic("false accepts, %", 100 * rates)
    y = Axis.linear("true accepts, %", np.r_[100 * found, 100])
    text = (
        f"For {n_pairs:,} pairs of images. The area under the curve is {curve.area:.3f}, and the "
        f"equal error rate is {curve.equal_error_rate:.1%}."
    )
    chart = Chart("ROC", x, y, [Line(100 * rates, 100 * found)])
    return Section("ROC", text, [chart], wide=False)


def threshold(kept: Threshold, scores: Scores | None) -> Section:
    """With both error rates: as they were measured, and on any test images."""
    how = "Holding out" if kept.is_held_out else "Its measurement"
    accepted = kept.false_accept if kept.false_accept_rate is None else kept.false_accept_rate
    rows = [[how, *_errors(kept.identification_rate, accepted)]]
    text = f"A face is a stranger's beyond a {kept.metric} distance of {kept.distance:.4g}."
    section = Section("Threshold", text, wide=False)
    if scores is not None:
        rows.append(["These test images", *_errors(*scores.rates_within(kept.distance))])
    section.table = [["From", "Known, and not named rightly", "Strangers given a name"], *rows]
    if scores is None or not scores.strangers.any():
        return section
    nearest = scores.matches.distances[:, 0]
    x = Axis.linear("threshold", np.r_[nearest[np.isfinite(nearest)], kept.distance])
    limits = np.linspace(x.low, x.high, CURVE_POINTS)
    identified, let_in = 100 * np.array(list(map(scores.rates_within, limits)), float).T
    mark = Line(np.full(2, kept.distance), np.array([0, 100]), 7)
    lines = [Line(limits, 100 - identified), Line(limits, let_in, 4), mark]
    section.charts = [Chart("Errors", x, Axis.linear("errors, %", [0, 100]), lines)]
    section.legend = [(1, "known, not named rightly"), (4, "strangers named"), (7, "threshold")]
    return section


def _errors(identified: float | None, accepted: float | None) -> list[str]:
    missed = None if identified is None else 1 - identified
    return ["not measured" if share is None else f"{share:.1%}" for share in (missed, accepted)]
