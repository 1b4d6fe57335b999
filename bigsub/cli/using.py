"""The commands that apply a model."""

from typing import Annotated

from typer import Argument, Option

import bigsub
from bigsub.cli import console, describe, options
from bigsub.errors import InputError


def transform(
    model: options.Model,
    data: options.Data,
    out: Annotated[str, Argument(metavar="OUT", help="A .zarr, .h5, .npy, .npz or .csv file.")],
    version: options.Version = None,
    overwrite: options.Overwrite = False,
    dataset: options.Dataset = None,
    labels: options.Labels = None,
    rows: options.Rows = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
    memory: options.Memory = None,
    wait: options.Wait = 120,
    json: options.Json = False,
) -> None:
    """Write each image's features, with its name and label."""
    with console.progress() as progress:
        result = bigsub.transform(
            model,
            bigsub.Data(data, dataset, labels, rows),
            out,
            version=version,
            overwrite=overwrite,
            compute=bigsub.Compute(workers, scheduler, scheduler_file, memory, wait),
            progress=progress,
        )
    line = f"Wrote {result.n_images:,} rows of {result.n_components} features to {out}."
    console.show(result, json, lambda _: [line])


def identify(
    model: options.Model,
    images: Annotated[list[str], Argument(metavar="IMAGE...", help="Image files, or folders.")],
    top: Annotated[int, Option(metavar="N", help="How many people to name.")] = 1,
    align: options.Align = None,
    gallery: options.Gallery = None,
    classifier: options.Classifier = None,
    metric: options.Metric = None,
    threshold: options.Threshold = None,
    version: options.Version = None,
    dataset: options.Dataset = None,
    labels: options.Labels = None,
    rows: options.Rows = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
    memory: options.Memory = None,
    wait: options.Wait = 120,
    json: options.Json = False,
) -> None:
    """Name the nearest known people for each image."""
    if gallery is None and (dataset or labels or rows):
        raise InputError("--dataset, --labels and --rows describe a --gallery. Give one.")
    with console.progress() as progress:
        result = bigsub.identify(
            model,
            images,
            top=top,
            align=align,
            gallery=None if gallery is None else bigsub.Data(gallery, dataset, labels, rows),
            classifier=classifier,
            metric=metric,
            threshold=threshold,
            version=version,
            compute=bigsub.Compute(workers, scheduler, scheduler_file, memory, wait),
            progress=progress,
        )
    console.show(result, json, describe.identified)


def evaluate(
    model: options.Model,
    data: options.Data,
    top: Annotated[int, Option(metavar="N", help="Measure the accuracy up to this rank.")] = 10,
    false_accept: Annotated[
        float | None,
        Option(metavar="RATE", help="Find the threshold that lets in this share of strangers."),
    ] = None,
    keep_threshold: Annotated[
        bool, Option("--keep-threshold", help="Keep that threshold with the model's version.")
    ] = False,
    pairs: Annotated[
        str | None, Option(metavar="FILE", help="Verify these pairs: LFW's lists, or a table.")
    ] = None,
    gallery: options.Gallery = None,
    classifier: options.Classifier = None,
    metric: options.Metric = None,
    threshold: options.Threshold = None,
    version: options.Version = None,
    dataset: options.Dataset = None,
    labels: options.Labels = None,
    rows: options.Rows = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
    memory: options.Memory = None,
    wait: options.Wait = 120,
    json: options.Json = False,
) -> None:
    """Measure how often labelled images are named rightly."""
    with console.progress() as progress:
        result = bigsub.evaluate(
            model,
            bigsub.Data(data, dataset, labels, rows),
            top=top,
            false_accept=false_accept,
            keep_threshold=keep_threshold,
            pairs=pairs,
            gallery=gallery,
            classifier=classifier,
            metric=metric,
            threshold=threshold,
            version=version,
            compute=bigsub.Compute(workers, scheduler, scheduler_file, memory, wait),
            progress=progress,
        )
    console.show(result, json, describe.evaluated)
