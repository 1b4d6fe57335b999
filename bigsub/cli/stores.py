"""The commands that make stores."""

from typing import Annotated

from typer import Argument, Option

import bigsub
from bigsub.cli import console, describe, options


def ingest(
    sources: Annotated[
        list[str], Argument(metavar="SOURCE...", help="Image folders, archives, arrays or tables.")
    ],
    store: options.Store,
    size: Annotated[
        str | None, Option(metavar="HxW", help="Scale and crop every image to this size.")
    ] = None,
    stretch: Annotated[
        bool, Option("--stretch", help="Reach --size by distorting, not by cropping.")
    ] = False,
    color: Annotated[bool, Option("--color", help="Keep red, green and blue.")] = False,
    align: options.Align = None,
    equalize: Annotated[bool, Option("--equalize", help="Equalise each histogram.")] = False,
    labels: Annotated[
        str | None,
        Option(
            metavar="folder|filename|none|FILE",
            help="Where the labels are. By default, in the folder names or beside an array.",
        ),
    ] = None,
    label_pattern: Annotated[
        str | None, Option(metavar="REGEX", help="The label is this pattern's first group.")
    ] = None,
    label_column: Annotated[
        str | None,
        Option(metavar="NAME", help="A table's labels: a heading, a number from 1, or last."),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="NAME", help="A table's column to leave out.")
    ] = None,
    dataset: options.Dataset = None,
    axis: Annotated[
        int | None, Option(metavar="N", help="The array's axis that counts the images, from 0.")
    ] = None,
    shape: Annotated[str | None, Option(metavar="HxW", help="The shape of flat rows.")] = None,
    order: Annotated[
        str | None,
        Option(metavar="row|column", help="How flat rows run. By default, column for MATLAB only."),
    ] = None,
    include: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Take only files like '*.pgm'.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="PATTERN", help="Leave out files like '*Ambient*'.")
    ] = None,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="List unreadable images and go on.")
    ] = False,
    readmit: Annotated[bool, Option("--readmit", help="Take images that were forgotten.")] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    scheduler_file: options.SchedulerFile = None,
    memory: options.Memory = None,
    wait: options.Wait = 120,
    json: options.Json = False,
) -> None:
    """Add the images that a store does not hold yet."""
    reading = bigsub.Reading(
        size=size,
        stretch=stretch,
        color=color,
        align=align,
        equalize=equalize,
        drop=drop or (),
        axis=axis,
        shape=shape,
        order=order,
        labels=labels,
        label_pattern=label_pattern,
        label_column=label_column,
        dataset=dataset,
        include=include or (),
        exclude=exclude or (),
        skip_bad=skip_bad,
        readmit=readmit,
    )
    compute = bigsub.Compute(workers, scheduler, scheduler_file, memory, wait)
    with console.progress() as progress:
        result = bigsub.ingest(sources, store, reading, compute=compute, progress=progress)
    console.show(result, json, describe.ingested)


def split(
    store: options.Store,
    train: Annotated[str, Argument(metavar="TRAIN", help="A new store to train on.")],
    test: Annotated[str, Argument(metavar="TEST", help="A new store for the rest.")],
    per_label: Annotated[
        int | None, Option(metavar="N", help="Train on this many images of each person.")
    ] = None,
    fraction: Annotated[
        float | None, Option(metavar="F", help="Train on this share of each person's images.")
    ] = None,
    seed: Annotated[int, Option(metavar="S", help="The seed of the random choice.")] = 0,
    json: options.Json = False,
) -> None:
    """Divide a store into a training store and a test store."""
    with console.progress() as progress:
        result = bigsub.split(
            store, train, test, per_label=per_label, fraction=fraction, seed=seed, progress=progress
        )
    line = f"{train} holds {result.n_train:,} images, and {test} holds {result.n_test:,}."
    console.show(result, json, lambda _: [line])
