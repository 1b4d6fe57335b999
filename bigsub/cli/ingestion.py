"""`ingest` and `split`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from click import argument, command, option

import bigsub
from bigsub.cli import console, options
from bigsub.cli.options import flag
from bigsub.messages import counted, shape_of

if TYPE_CHECKING:
    from bigsub.ingestion.attempt import Ingested


@command
@argument(
    "sources",
    metavar="SOURCE...",
    nargs=-1,
    required=True,
    help="Image folders, archives, arrays or tables.",
)
@options.store
@flag("--detect", help="Find the main face in each photo, and align it.")
@options.describing_faces
@option("--size", metavar="HxW", help="Scale and crop every image to this size.")
@flag("--stretch", help="Reach --size by distorting, not by cropping.")
@flag("--color", help="Keep red, green and blue.")
@options.align
@flag("--equalize", help="Equalise each histogram.")
@options.labelling
@option(
    "--label-column", metavar="NAME", help="A table's labels: a heading, a number from 1, or last."
)
@option("--drop", multiple=True, metavar="NAME", help="A table's column to leave out.")
@options.dataset
@option("--axis", type=int, metavar="N", help="The array's axis that counts the images, from 0.")
@option("--shape", metavar="HxW", help="The shape of flat rows.")
@option(
    "--order", metavar="row|column", help="How flat rows run. By default, column for MATLAB only."
)
@options.selecting
@options.skip_bad
@options.fill_missing
@flag("--keep-gaps", help="Store rows with NaN or empty cells, for --missing impute.")
@options.readmit
@options.compute
@options.json
def ingest(
    sources: tuple[str, ...], store: str, compute: bigsub.Compute, json: bool, **how: Any
) -> None:
    """Add the images that a store does not hold yet."""
    command = partial(bigsub.ingest, list(sources), store, bigsub.Reading(**how), compute=compute)
    console.call(command, ingested, json)


@command
@options.store
@argument("train", help="A new store to train on.")
@argument("test", help="A new store for the rest.")
@option("--per-label", type=int, metavar="N", help="Train on this many images of each person.")
@option("--fraction", type=float, metavar="F", help="Train on this share of each person's images.")
@option("--seed", default=0, metavar="S", help="The seed of the random choice.")
@options.json
def split(**given: Any) -> None:
    """Divide a store into a training store and a test store."""
    line = "{train} holds {0.n_train:,} images, and {test} holds {0.n_test:,}."
    console.call(bigsub.split, lambda result: [line.format(result, **given)], **given)


def ingested(result: Ingested) -> Iterator[str]:
    others = [
        (result.skipped - len(result.bad), "{} in the store already", "image was", "images were"),
        (len(result.bad), "{} skipped", "bad file was", "bad files were"),
        (
            result.passed_over,
            "{} ignored",
            "file that is not an image was",
            "files that are not images were",
        ),
        (result.relabelled, "{} relabelled", "image was", "images were"),
    ]
    asides = [f" {text.format(counted(n, one, many))}." for n, text, one, many in others if n]
    yield f"Added {counted(result.added, 'image')}.{''.join(asides)}"
    yield (
        f"The store holds {counted(result.n_images, 'image')} of {shape_of(result.image_shape)}, "
        f"of {counted(result.n_labels, 'person', 'people')} (version {result.version})."
    )
