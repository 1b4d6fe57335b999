"""The sections of a report, each from arrays that are ready."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from PIL import Image

from bigsub.methods.projection import Linear, Scree
from bigsub.output.charts import Axis, Chart
from bigsub.output.faces import photograph, signed, stretched
from bigsub.output.page import Section, Tile
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.text import UNLABELLED

COLOURS = 8
MOST_VERSIONS_LISTED = 12


def component_faces(
    model: Linear, shape: tuple[int, ...], count: int
) -> list[tuple[str, Image.Image]]:
    tiles = [("mean", stretched(model.mean, shape))] if model.mean.any() else []
    for number, component in enumerate(model.components[: min(count, model.rank)]):
        caption = str(number + 1)
        if model.variance_shares is not None:
            caption += f":  {model.variance_shares[number]:.1%}"
        tiles.append((caption, signed(component, shape)))
    return tiles


def components(model: Linear, shape: tuple[int, ...]) -> Section:
    tiles = [Tile(picture, caption) for caption, picture in component_faces(model, shape, 23)]
    share = ", each with its share of the variance" * (model.variance_shares is not None)
    text = f"The mean face and the first components{share}. Mid grey is zero."
    return Section("Component faces", text, groups=[tiles])


def spectrum(scree: Scree, rank: int) -> Section:
    numbers, values, name = np.arange(1, rank + 1), scree.values[:rank], scree.quantity
    x = Axis.linear("component", numbers, whole=True)
    if bound := scree.bound:
        lows, highs = np.maximum(bound.variances[:rank, 0], values / 10), bound.variances[:rank, 1]
        chart = Chart("Spectrum", x, Axis.logarithmic(name, np.r_[lows, highs]))
        chart.add_band(numbers, lows, highs)
        text = f"The line is the model's {name}. The batch one lies in the band. {scree.certified}"
    else:
        chart = Chart("Spectrum", x, Axis.logarithmic(name, values))
        text = f"The line is each component's {name}. This method has no certificate."
    chart.add_line(numbers, values)
    if len(values) <= 30:
        chart.add_dots(numbers, values, [1] * len(values), [f"{value:.4g}" for value in values])
    return Section("Spectrum", text, [chart], wide=False)


def coloured_people(labels: np.ndarray) -> list[str]:
    return [label for label, _ in Counter(labels[labels != UNLABELLED]).most_common(COLOURS)]


def scatter(features: np.ndarray, labels: np.ndarray, people: list[str], n_people: int) -> Section:
    colour_of = {label: number for number, label in enumerate(people, 1)}
    colours = np.array([colour_of.get(label, 0) for label in labels])
    order, xs = np.argsort(colours > 0, kind="stable"), features[:, 0]
    ys, y_title = (features[:, 1], "component 2") if features.shape[1] > 1 else (colours, "label")
    chart = Chart("Scatter", Axis.linear("component 1", xs), Axis.linear(y_title, ys))
    chart.add_dots(xs[order], ys[order], colours[order].tolist(), labels[order].tolist())
    legend = [(number, label) for label, number in colour_of.items()]
    legend += [(0, f"{n_people - len(people):,} other labels")] * (n_people > len(people))
    text = f"{len(labels):,} training images. Point at one for its label."
    return Section("First components", text, [chart], legend, wide=False)


def reconstructions(
    model: Linear, rows: np.ndarray, stored: ImageFormat, held_out: bool
) -> Section:
    k, features = model.rank, (rows - model.mean) @ model.components.T
    counts = sorted({max(k // 10, 1), max(k // 3, 1), k})

    def tile(row: np.ndarray, caption: str) -> Tile:
        return Tile(photograph(row, stored), caption)

    groups = [
        [
            tile(row, "image"),
            *(tile(model.mean + f[:n] @ model.patterns()[:n], str(n)) for n in counts),
        ]
        for row, f in zip(rows, features, strict=True)
    ]
    text = f"{'Held-out' if held_out else 'Training'} images, rebuilt from k components each."
    return Section("Reconstructions", text, groups=groups, n_photographs=len(rows))


def ranks(accuracies: list[float], n_scored: int, asides: str) -> Section:
    series = {rank: 100 * share for rank, share in enumerate(accuracies, 1)}
    chart = Chart.of_series("Rank-k accuracy", "k", "accuracy, %", series)
    text = f"How often the right person is among the k nearest, for {n_scored:,} images.{asides}"
    return Section("Rank-k accuracy", text, [chart], wide=False)


@dataclass(frozen=True)
class Mistake:
    name: str
    label: str
    taken_for: str
    distance: float
    #: The image and its nearest, if they are to be shown.
    rows: list[np.ndarray]


def mistakes(worst: list[Mistake], stored: ImageFormat) -> Section:
    text = "The wrong answers with the least distance, beside the image that each was taken for."
    section = Section("Worst mistakes", text if worst else "There are none.", wide=False)
    for mistake in (mistake for mistake in worst if mistake.rows):
        captions = mistake.label, f"taken for\n{mistake.taken_for}"
        section.groups.append(
            [Tile(photograph(r, stored), c) for r, c in zip(mistake.rows, captions, strict=True)]
        )
    if listed := [[m.name, m.label, m.taken_for, f"{m.distance:.4g}"] for m in worst if not m.rows]:
        section.table = [["Image", "Label", "Taken for", "Distance"], *listed]
    section.n_photographs = 2 * len(section.groups)
    return section


@dataclass(frozen=True)
class Step:
    version: int
    time: str
    n_samples: int
    accuracy: float | None
    #: The mean principal angle to the version before.
    angle: float | None


def versions(steps: list[Step]) -> Section:
    accuracy = {step.version: 100 * step.accuracy for step in steps if step.accuracy is not None}
    drift = {
        step.version: float(np.degrees(step.angle)) for step in steps if step.angle is not None
    }
    text = "Drift is the mean angle between a version's subspace and that of the one before."
    section = Section("Versions", text, table=[["Version", "Time", "Images", "Accuracy", "Drift"]])
    for title, unit, series in (
        ("Accuracy", "accuracy, %", accuracy),
        ("Drift", "drift, degrees", drift),
    ):
        if len(series) > 1:
            section.charts.append(Chart.of_series(title, "version", unit, series))
    for step in steps[-MOST_VERSIONS_LISTED:]:
        measured = (
            form.format(series[step.version]) if step.version in series else ""
            for form, series in (("{:.1f}%", accuracy), ("{:.1f}°", drift))
        )
        when = step.time[:16].replace("T", " ") + " UTC"
        section.table.append([str(step.version), when, f"{step.n_samples:,}", *measured])
    return section
