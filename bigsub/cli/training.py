"""`demo`, `learn`, `fit`, `merge` and `run`."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from click import argument, command, option

import bigsub
from bigsub.cli import console, options
from bigsub.cli.options import flag
from bigsub.errors import BigsubError
from bigsub.messages import counted, show_bytes

if TYPE_CHECKING:
    from bigsub.training.demo import Demonstrated
    from bigsub.training.fit import Fitted, Preview
    from bigsub.training.learn import Learnt
    from bigsub.training.merge import Merged
    from bigsub.training.run import Ran

GATE_FAILED = 3


def number(text: str) -> float:
    return int(text) if text.lstrip("-").isdecimal() else float(text)


@command
@argument("directory", metavar="[DIR]", default="bigsub-demo", help="Where to write.")
@options.compute
@options.json
def demo(directory: str, compute: bigsub.Compute, json: bool) -> None:
    """Run the whole path on synthetic faces, with no download."""
    console.show(bigsub.demo(directory, compute=compute), json, demonstrated)


@command
@argument("photos", help="A folder or an archive, with a folder for each person.")
@argument("directory", metavar="DIR", help="Where to write store, model and job.toml.")
@option("--detect/--no-detect", default=None, help="Find the faces (the default), or take crops.")
@options.describing_faces
@option(
    "--false-accept", type=float, metavar="RATE", help="The share of strangers to let in; 0.05."
)
@options.labelling
@options.selecting
@options.readmit
@options.compute
@options.json
def learn(**given: Any) -> None:
    """Make a recogniser from photos, and measure its accuracy and its threshold."""
    console.call(bigsub.learn, partial(learnt, given["directory"]), **given)


def learnt(directory: str, result: Learnt) -> Iterator[str]:
    people = counted(result.n_labels, "person", "people")
    bad = f" {counted(len(result.bad), 'file was', 'files were')} left out." * bool(result.bad)
    yield f"Learnt {counted(result.n_images, 'photo')} of {people} (version {result.version}).{bad}"
    if result.interval is None:
        yield "No accuracy can be measured, since nobody has two photos."
    else:
        yield f"Held-out accuracy {result.accuracy:.1%}, on {counted(result.n_held_out, 'photo')}."
        yield f"Its 95% interval is {console.interval(result.interval)}."
    if result.threshold is not None:
        rate = result.identification_rate
        named = "" if rate is None else f"{rate:.1%} are named correctly, and "
        let_in = f"about {result.false_accept_rate:.1%} of strangers get a name"
        yield f"At the threshold {result.threshold:.4g}, {named}{let_in}."
    model, job = (Path(directory, name) for name in ("model", "job.toml"))
    yield f"The model is {model}, and the job file {job}."


@command
@options.data
@options.model
@option("--method", metavar="NAME", help="pca (the default), kpca, fisher, icdca or ccipca.")
@option(
    "-k",
    "--components",
    "n_components",
    type=number,
    metavar="N|FRACTION",
    help="By default, 100. For pca, 0.95 means 95% of the variance.",
)
@option("--whiten", is_flag=True, default=None, help="Give each feature a variance of 1.")
@option("--standardize", is_flag=True, default=None, help="Give each column a variance of 1.")
@option("--weights", metavar="NAME|FILE", help="How many times each image counts.")
@option("--missing", metavar="error|impute", help="Refuse NaN, or fill it in from the subspace.")
@option(
    "--center",
    metavar="running|fixed|none",
    help="The mean of all images, of the first block, or none.",
)
@option(
    "--refine",
    default=0,
    metavar="N",
    help="Further passes over all images, for less error and a tight bound.",
)
@option(
    "--tolerance", type=float, metavar="T", help="Certify each variance to within this fraction."
)
@option("--spare", type=int, metavar="N", help="Extra components carried for accuracy.")
@option(
    "--block-size", type=int, metavar="ROWS", help="Images in each update. By default, planned."
)
@option(
    "--half-life",
    type=float,
    metavar="ROWS",
    help="An image's weight halves after this many newer ones.",
)
@option(
    "--schedule", metavar="fold|stream", help="Merge summaries of runs, or keep the paper's order."
)
@option("--kernel", metavar="NAME", help="rbf (the default), exponential, poly, cosine or linear.")
@option("--gamma", type=float, metavar="G", help="The kernel's scale. By default, from the data.")
@option("--degree", type=int, metavar="N", help="The degree of the poly kernel. By default, 3.")
@option(
    "--landmarks",
    metavar="N|auto|none",
    help="By default, a kernel model is exact while it can be.",
)
@option("--n-pca", type=int, metavar="N", help="Principal components for fisher. By default, 100.")
@option(
    "--units",
    metavar="auto|shared|own",
    help="For fisher and icdca: pixels share a unit, a table's columns do not.",
)
@option("--constraints", metavar="FILE", help="For icdca: lines of image, image, must or cannot.")
@flag("--dry-run", help="Print the plan, and write nothing.")
@options.describing("data")
@options.compute
@options.json
def fit(landmarks: str | None, **given: Any) -> None:
    """Start a model, resume it, or catch it up with new images."""
    count = int(landmarks) if landmarks and landmarks.isdecimal() else landmarks
    console.call(bigsub.fit, fitted, **given, landmarks=count)


def fitted(result: Fitted | Preview) -> Iterator[str]:
    from bigsub.methods.registry import describe
    from bigsub.training.fit import Preview

    if isinstance(result, Preview):
        yield from _planned(result)
        return
    model = f"{counted(result.n_components, 'component')} from {counted(result.n_samples, 'image')}"
    if not result.published:
        yield f"Nothing is new. Version {result.version} stays: {model}."
        return
    yield (
        f"Published version {result.version}: {model}. "
        f"Read {counted(result.rows_read, 'image')} in {result.seconds:.1f} s."
    )
    yield from describe(result.method, result.summary)


@command
@argument("models", metavar="MODEL...", nargs=-1, required=True, help="PCA models' folders.")
@argument("out", help="The folder for the merged model.")
@option("-k", "--components", "n_components", type=int, metavar="N", help="By default, the fewest.")
@flag("--overwrite", help="Publish a new version, if OUT is a model already.")
@options.json
def merge(json: bool, **given: Any) -> None:
    """Join PCA models that were fitted on different images."""
    console.show(bigsub.merge(**given), json, merged)


def merged(result: Merged) -> Iterator[str]:
    from bigsub.methods.registry import describe

    yield (
        f"Published version {result.version}: {counted(result.n_components, 'component')} from "
        f"the {counted(result.n_samples, 'image')} of {result.n_models} models."
    )
    yield from describe(result.method, result.summary)


def demonstrated(result: Demonstrated) -> Iterator[str]:
    yield f"Rendered synthetic faces of {result.n_people} heads in {result.directory}/faces."
    for number, day in enumerate(result.days, 1):
        yield ""
        yield f"Day {number}: ingested {counted(day.added, 'image')}."
        yield from fitted(day.fit)
        yield f"Accuracy on {result.n_test} held-out synthetic images: {day.accuracy:.1%}."
    yield ""
    yield f"The eigenfaces are in {result.picture}. Open {result.report} to see the whole model."


def _planned(plan: Preview) -> Iterator[str]:
    if not plan.rows:
        yield "There are no new images to read."
        return
    yield f"{counted(plan.rows, 'image')} to learn from, on the {plan.schedule} schedule."
    yield f"Tasks:              {plan.tasks:,}"
    yield f"To read:            {show_bytes(plan.bytes_to_read)}"
    yield f"Worker memory:      {show_bytes(plan.worker_bytes)}, with one thread"
    yield f"Coordinator memory: {show_bytes(plan.coordinator_bytes)}"
    yield f"A checkpoint:       {show_bytes(plan.checkpoint_bytes)}"


def ran(job: str, result: Ran) -> Iterator[str]:
    others = [
        (result.relabelled, "relabelled"),
        (len(result.bad), "unreadable"),
        (result.left_for_later, "still being written"),
    ]
    asides = "".join(f"; {count:,} {what}" for count, what in others if count)
    yield f"Ingested {counted(result.added, 'new image')}{asides}."
    if result.accuracy is not None:
        drop = result.accuracy_drop
        change = f" ({-100 * drop + 0:+.1f} points)" if drop is not None else ""
        yield f"Held-out accuracy: {result.accuracy:.1%}{change}."
    if result.drift and (angles := result.drift.angles):
        yield f"Drift: a mean angle of {math.degrees(sum(angles) / len(angles)):.1f} degrees."
        if (increase := result.drift.reconstruction_increase) is not None:
            yield f"The old model's error on the new images is {1 + increase:.0%} of its usual one."
    if result.failures:
        yield f"The gate failed: {'; '.join(result.failures)}."
    if result.set_aside:
        versions = "".join(f" --ingest {version}" for version in result.rejected_ingests)
        images = counted(result.set_aside, "image")
        yield f"Set aside {images}. To undo that: bigsub restore {job}{versions}"
    if result.published:
        yield f"Published version {result.version}, of {counted(result.n_samples, 'image')}."
    else:
        stays = f"Version {result.version} stays." if result.version else "No version is published."
        yield stays if result.failures else f"Nothing is new. {stays}"


@command
@argument("job", metavar="JOB.toml", help="The job file.")
@options.json
def run(job: str, json: bool) -> None:
    """Ingest, retrain, and publish if the job's gate passes. Status 3 is a failed gate."""
    result = console.call(bigsub.run, partial(ran, job), json, job=job)
    if result.error:
        raise BigsubError(result.error)
    if result.failures:
        sys.exit(GATE_FAILED)
