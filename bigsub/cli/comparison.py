"""`compare`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from click import command, option

import bigsub
from bigsub.cli import console, options
from bigsub.messages import counted

if TYPE_CHECKING:
    from bigsub.training.compare import Compared


@command
@options.data
@option(
    "--method",
    multiple=True,
    metavar="M",
    help="Such as pca or kpca:kernel=poly. By default, pca, kpca, fisher and icdca.",
)
@option(
    "-k", "--components", "n_components", type=int, multiple=True, metavar="N", help="A k to try."
)
@option("--per-label", type=int, metavar="N", help="Train on this many images of each person.")
@option("--folds", type=int, metavar="N", help="Or test on each of this many folds in turn.")
@option("--repeats", type=int, metavar="N", help="By default, 10 splits or one round of folds.")
@option("--seed", default=0, metavar="S", help="The seed of the first repeat.")
@option("--classifier", default="neighbor", metavar="neighbor|mean", help="By image, or by mean.")
@options.metric
@option("--csv", metavar="FILE", help="Write the results to this .csv file.")
@option("--plot", metavar="FILE", help="Plot them in this .png, .jpg, .svg or .pdf file.")
@options.paper
@options.flag("--overwrite", help="Replace those files if they exist.")
@option("--checkpoint", metavar="DIR", help="Where scores wait until the end, for resuming.")
@options.describing("data")
@options.compute
@options.json
def compare(**given: Any) -> None:
    """Measure methods and values of k on the same random splits, with intervals."""
    console.call(bigsub.compare, compared, **given)


def compared(result: Compared) -> Iterator[str]:
    table = [["Method", "k", "Metric", "Accuracy", "95% interval", "Against the best", "A fit"]]
    best = max(result.results, key=lambda one: one.accuracy)
    for one in result.results:
        gaps = (round(100 * gap, 1) + 0 for gap in (one.difference, *one.difference_interval))
        behind = "best" if one is best else "{:+.1f} ({:+.1f} to {:+.1f})".format(*gaps)
        k = f"{one.n_components}" + f" ({one.n_used})" * (one.n_used < one.n_components)
        scores = f"{one.accuracy:.1%}", console.interval(one.interval), behind
        table.append([one.method, k, one.metric, *scores, f"{one.seconds:.2f} s"])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    images, labels = counted(result.n_images, "image"), counted(result.n_labels, "label")
    fits = counted(result.n_fits, "fit")
    resumed = f", after {counted(result.n_resumed, 'earlier one')}" * bool(result.n_resumed)
    yield (
        f"{images} with {labels}, in {counted(result.n_splits, 'split')}. "
        f"{fits} took {result.seconds:.1f} s{resumed}."
    )
