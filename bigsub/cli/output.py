"""`transform`, `report`, `draw` and `export`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from click import argument, command, option

import bigsub
from bigsub.cli import console, options
from bigsub.messages import counted

if TYPE_CHECKING:
    from bigsub.output.draw import Drawn
    from bigsub.output.report import Reported


@command
@options.model
@argument("out", help="A .png, .jpg, .svg or .pdf file.")
@option(
    "--kind",
    default="components",
    metavar="KIND",
    help="components, spectrum, reconstructions, cmc or roc.",
)
@option("--count", type=int, metavar="N", help="How many components, or rebuilt images.")
@option("--test", metavar="DATA", help="Held-out images, which cmc and roc need.")
@option("--pairs", metavar="FILE", help="For roc, these pairs of the test images.")
@options.paper
@options.version
@options.overwrite
@options.describing("test")
@options.compute
@options.json
def draw(**given: Any) -> None:
    """Save a picture: the component faces, the spectrum, reconstructions, or a curve."""
    console.call(bigsub.draw, drawn, **given)


def drawn(result: Drawn) -> Iterator[str]:
    faces = counted(result.n_components, "component")
    yield f"Drew {faces if result.kind == 'components' else f'the {result.kind}'} in {result.out}."


@command
@options.store_or_model
@argument("out", help=".h5 or .npz; .onnx for a model; .zarr, .parquet or .csv for a store.")
@options.version
@options.overwrite
@options.json
def export(**given: Any) -> None:
    """Write a store or a model as one file that needs no bigsub."""
    line = "Wrote version {0.version} of the {0.kind} to {0.out}."
    console.call(bigsub.export, lambda result: [line.format(result)], **given)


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
def report(**given: Any) -> None:
    """Show a model as one self-contained page."""
    console.call(bigsub.report, reported, **given)


def reported(result: Reported) -> Iterator[str]:
    yield f"Wrote version {result.version} to {result.out}."
    if result.n_photographs:
        photographs = counted(result.n_photographs, "photograph")
        yield f"The page embeds {photographs}. With --faces 0 it has none."


@command
@options.model
@options.data
@argument("out", help="A .zarr, .h5, .npy, .npz, .parquet or .csv file.")
@option("-k", "--components", "n_components", type=int, metavar="N", help="Only the first N.")
@options.flag("--normalize", help="Scale each image's features to a length of 1.")
@options.version
@options.overwrite
@options.describing("data")
@options.compute
@options.json
def transform(**given: Any) -> None:
    """Write each image's features, with its name and label."""
    line = "Wrote {0.n_images:,} rows of {0.n_components} features to {0.out}."
    console.call(bigsub.transform, lambda result: [line.format(result)], **given)
