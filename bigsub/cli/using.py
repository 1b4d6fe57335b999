"""The commands that apply a model."""

from __future__ import annotations

from typing import Any

from click import argument, command, option

import bigsub
from bigsub.cli import console, describe, options
from bigsub.cli.options import flag


@command
@options.model
@options.data
@argument("out", help="A .zarr, .h5, .npy, .npz or .csv file.")
@options.version
@options.overwrite
@options.describing("data")
@options.compute
@options.json
def transform(out: str, json: bool, **given: Any) -> None:
    """Write each image's features, with its name and label."""
    with console.progress() as progress:
        result = bigsub.transform(**given, out=out, progress=progress)
    line = f"Wrote {result.n_images:,} rows of {result.n_components} features to {out}."
    console.show(result, json, lambda _: [line])


@command
@options.model
@argument("images", metavar="IMAGE...", nargs=-1, required=True, help="Image files, or folders.")
@option("--top", default=1, metavar="N", help="How many people to name.")
@options.align
@options.matching
@options.version
@options.describing("gallery")
@options.compute
@options.json
def identify(images: tuple[str, ...], json: bool, **given: Any) -> None:
    """Name the nearest known people for each image."""
    with console.progress() as progress:
        result = bigsub.identify(**given, images=list(images), progress=progress)
    console.show(result, json, describe.identified)


@command
@options.model
@options.data
@option("--top", default=10, metavar="N", help="Measure the accuracy up to this rank.")
@option(
    "--false-accept",
    type=float,
    metavar="RATE",
    help="Find the threshold that lets in this share of strangers.",
)
@flag("--keep-threshold", help="Keep that threshold with the model's version.")
@option("--pairs", metavar="FILE", help="Verify these pairs: LFW's lists, or a table.")
@options.matching
@options.version
@options.describing("data")
@options.compute
@options.json
def evaluate(json: bool, **given: Any) -> None:
    """Measure how often labelled images are named rightly."""
    with console.progress() as progress:
        result = bigsub.evaluate(**given, progress=progress)
    console.show(result, json, describe.evaluated)
