"""The commands that look at a store or a model."""

from typing import Annotated

from typer import Argument, Option

import bigsub
from bigsub.cli import console, describe, options


def draw(
    model: options.Model,
    out: Annotated[str, Argument(metavar="OUT", help="A .png or .jpg file.")],
    count: Annotated[int, Option(metavar="N", help="How many components to draw.")] = 23,
    version: options.Version = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Save a picture of the mean face and the component faces."""
    result = bigsub.draw(model, out, count=count, version=version, overwrite=overwrite)
    console.show(result, json, lambda _: [f"Drew {result.n_components} components in {out}."])


def info(
    path: options.StoreOrModel, version: options.Version = None, json: options.Json = False
) -> None:
    """Describe a store or a model, and list its versions."""
    console.show(bigsub.info(path, version=version), json, describe.described)


def verify(path: options.StoreOrModel, json: options.Json = False) -> None:
    """Check every chunk of a store or a model against its checksum."""
    with console.progress() as progress:
        result = bigsub.verify(path, progress=progress)
    console.show(result, json, lambda _: [f"The {result.kind} is sound: every checksum holds."])


def export(
    path: options.StoreOrModel,
    out: Annotated[
        str, Argument(metavar="OUT", help=".h5 or .npz; for a store also .zarr or .csv.")
    ],
    version: options.Version = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Write a store or a model as one file that needs no bigsub."""
    with console.progress() as progress:
        result = bigsub.export(path, out, version=version, overwrite=overwrite, progress=progress)
    console.show(
        result, json, lambda _: [f"Wrote version {result.version} of the {result.kind} to {out}."]
    )


def report(
    model: options.Model,
    out: Annotated[str, Argument(metavar="OUT.html", help="The page to write.")],
    test: Annotated[
        str | None, Option(metavar="DATA", help="Held-out images, for accuracy and mistakes.")
    ] = None,
    faces: Annotated[
        int, Option(metavar="N", help="The most examples of each kind. 0 embeds no photograph.")
    ] = 8,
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
    """Show a model as one self-contained page."""
    with console.progress() as progress:
        result = bigsub.report(
            model,
            out,
            test=None if test is None else bigsub.Data(test, dataset, labels, rows),
            faces=faces,
            version=version,
            overwrite=overwrite,
            compute=bigsub.Compute(workers, scheduler, scheduler_file, memory, wait),
            progress=progress,
        )
    console.show(result, json, describe.reported)
