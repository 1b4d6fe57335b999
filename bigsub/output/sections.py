"""The sections of a report, each from arrays that are ready."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.methods.projection import Linear
from bigsub.output.charts import Axis, Chart
from bigsub.output.faces import legible, photograph, signed, stretched
from bigsub.output.page import Section, Tile
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.text import UNLABELLED

COLOURS = 8
MOST_VERSIONS_LISTED = 12


def components(
    mean: np.ndarray, rows: np.ndarray, shape: tuple[int, ...], shares: np.ndarray | None
) -> Section:
    tiles = [Tile(stretched(mean, shape), "mean")] if mean.any() else []
    for number, row in enumerate(rows):
        share = "" if shares is None else f": {shares[number]:.1%}"
        tiles.append(Tile(signed(row, shape), f"{number + 1}{share}"))
    each = ", each with its share of the variance" * (shares is not None)
    text = f"The mean face and the first components{each}. Mid grey is zero."
    return Section("Component faces", text, groups=[tiles])


def patterns(mean: np.ndarray, rows: np.ndarray, shape: tuple[int, ...]) -> Section:
    """For components that are no images themselves."""
    text = "The mean face, and how faces change as each of the first features grows."
    return replace(components(mean, rows, shape, None), text=text)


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

    def group(row: np.ndarray, weights: np.ndarray) -> list[Tile]:
        rebuilt = {f"k = {n}": model.mean + weights[:n] @ model.patterns()[:n] for n in counts}
        shown = {"image": row} | rebuilt
        return [Tile(photograph(values, stored), name) for name, values in shown.items()]

    groups = list(map(group, rows, features))
    text = f"{'Held-out' if held_out else 'Training'} images, rebuilt from k components each."
    return Section("Reconstructions", text, groups=groups, n_photographs=len(rows))


@dataclass(frozen=True)
class Mistake:
    name: str
    label: str
    taken_for: str
    distance: float
    #: The image and its nearest, if they are to be shown.
    pictures: list[Dataset]


def mistakes(worst: list[Mistake], n_blank: int) -> Section:
    text = "The wrong answers with the least distance, beside the image that each was taken for."
    section = Section("Worst mistakes", text if worst or n_blank else "There are none.", wide=False)
    for mistake in worst:
        if len(mistake.pictures) < 2:
            section.table = section.table or [["Image", "Label", "Taken for", "Distance"]]
            told = mistake.name, mistake.label, mistake.taken_for
            section.table.append([*told, f"{mistake.distance:.4g}"])
            continue
        photographs = (legible(one.read()[0], one.format) for one in mistake.pictures)
        captions = mistake.label, f"taken for\n{mistake.taken_for}"
        section.groups.append(list(map(Tile, photographs, captions)))
    section.text += " Dark ones are brightened." * bool(section.groups)
    section.text += f" {n_blank:,} with an all but black image are left out." * bool(n_blank)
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
