"""The commands that make models."""

from __future__ import annotations

from typing import Any

from click import argument, command, option

import bigsub
from bigsub.cli import console, describe, options
from bigsub.cli.options import flag


@command
@argument("directory", metavar="[DIR]", default="bigsub-demo", help="Where to write.")
@options.compute
@options.json
def demo(directory: str, compute: bigsub.Compute, json: bool) -> None:
    """Run the whole path on synthetic faces, with no download."""
    console.show(bigsub.demo(directory, compute=compute), json, describe.demonstrated)


@command
@options.data
@options.model
@option("--method", metavar="pca|kpca|fisher|icdca", help="By default, pca.")
@option("-k", "--components", "n_components", type=int, metavar="N", help="By default, 100.")
@option(
    "--center",
    metavar="running|fixed|none",
    help="The mean of all images, of the first block, or none.",
)
@option(
    "--refine", default=0, metavar="N", help="Further passes over all images, for a closer result."
)
@option("--spare", type=int, metavar="N", help="Extra components carried for accuracy.")
@option(
    "--block-size", type=int, metavar="ROWS", help="Images in each update. By default, planned."
)
@option(
    "--half-life", type=float, metavar="ROWS", help="An image's weight halves with so many more."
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
@flag("--dry-run", help="Print the plan, and do nothing.")
@options.describing("data")
@options.compute
@options.json
def fit(landmarks: str | None, json: bool, **given: Any) -> None:
    """Start a model, resume it, or catch it up with new images."""
    count = int(landmarks) if landmarks and landmarks.isdecimal() else landmarks
    with console.progress() as progress:
        result = bigsub.fit(**given, landmarks=count, progress=progress)
    console.show(result, json, describe.fitted)
