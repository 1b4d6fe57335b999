"""The commands that look at a store or a model."""

from __future__ import annotations

from typing import Any

from click import argument, command, option

import bigsub
from bigsub.cli import console, describe, options


@command
@options.model
@argument("out", help="A .png or .jpg file.")
@option("--count", default=23, metavar="N", help="How many components to draw.")
@options.version
@options.overwrite
@options.json
def draw(
    model: str, out: str, count: int, version: int | None, overwrite: bool, json: bool
) -> None:
    """Save a picture of the mean face and the component faces."""
    result = bigsub.draw(model, out, count=count, version=version, overwrite=overwrite)
    console.show(result, json, lambda _: [f"Drew {result.n_components} components in {out}."])


@command
@options.store_or_model
@options.version
@options.json
def info(path: str, version: int | None, json: bool) -> None:
    """Describe a store or a model, and list its versions."""
    console.show(bigsub.info(path, version=version), json, describe.described)


@command
@options.store_or_model
@options.json
def verify(path: str, json: bool) -> None:
    """Check every chunk of a store or a model against its checksum."""
    with console.progress() as progress:
        result = bigsub.verify(path, progress=progress)
    console.show(result, json, lambda _: [f"The {result.kind} is sound: every checksum holds."])


@command
@options.store_or_model
@argument("out", help=".h5 or .npz; for a store also .zarr or .csv.")
@options.version
@options.overwrite
@options.json
def export(path: str, out: str, version: int | None, overwrite: bool, json: bool) -> None:
    """Write a store or a model as one file that needs no bigsub."""
    with console.progress() as progress:
        result = bigsub.export(path, out, version=version, overwrite=overwrite, progress=progress)
    line = f"Wrote version {result.version} of the {result.kind} to {out}."
    console.show(result, json, lambda _: [line])


@command
@options.model
@argument("out", metavar="OUT.html", help="The page to write.")
@option("--test", metavar="DATA", help="Held-out images, for accuracy and mistakes.")
@option(
    "--faces",
    default=8,
    metavar="N",
    help="The most examples of each kind. 0 embeds no photograph.",
)
@options.version
@options.overwrite
@options.describing("test")
@options.compute
@options.json
def report(json: bool, **given: Any) -> None:
    """Show a model as one self-contained page."""
    with console.progress() as progress:
        result = bigsub.report(**given, progress=progress)
    console.show(result, json, describe.reported)
