"""Arguments and options that several commands share."""

import functools
from collections.abc import Callable
from typing import Any

from click import argument, option

import bigsub
from bigsub.errors import InputError

Command = Callable[..., None]
Decorator = Callable[[Any], Any]


def flag(*names: str, help: str) -> Decorator:
    return option(*names, is_flag=True, help=help)


def together(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda c, add: add(c), reversed(decorators), command)


model = argument("model", help="The model's folder.")
store = argument("store", help="The store's folder.")
data = argument("data", help="A store, an array file, or a folder or quoted pattern of shards.")
store_or_model = argument("path", help="A store or a model.")
json = flag("--json", help="Print the result as one JSON object.")
version = option(
    "--version", type=int, metavar="N", help="Use this version, not the published one."
)
overwrite = flag("--overwrite", help="Replace OUT if it exists.")

dataset = option(
    "--dataset", metavar="NAME", help="The array or column of images, in a file that has several."
)
fill_missing = flag("--fill-missing", help="Read an array's missing chunks as blank, not as lost.")
align = option(
    "--align", metavar="FILE", help="Align by the eye and mouth positions in this table."
)
describing_faces = together(
    option("--detector", metavar="FILE", help="Find faces with this YuNet file, and fetch none."),
    option(
        "--features",
        metavar="pixels|lbp|FILE.onnx",
        help="Store pixels, local textures, or your network's embeddings.",
    ),
    option("--channels", metavar="rgb|bgr", help="The order of that network's colours."),
    option("--input-range", metavar="LOW:HIGH", help="Its values of black and white, as in 0:255."),
)
labelling = together(
    option(
        "--labels",
        metavar="folder|parent|filename|none|FILE",
        help="Where the labels are. By default, in the folder names or beside an array.",
    ),
    option("--label-pattern", metavar="REGEX", help="The label is this pattern's first group."),
)
selecting = together(
    option("--include", multiple=True, metavar="PATTERN", help="Take only files like '*.pgm'."),
    option("--exclude", multiple=True, metavar="PATTERN", help="Leave out files like '*Ambient*'."),
)
paper = together(
    option(
        "--width", metavar="SIZE", help="Of the picture: 8.5cm, 3.5in or 1200px. By default, 6in."
    ),
    option("--height", metavar="SIZE", help="By default, it follows from the width."),
    option("--dpi", default=200, metavar="N", help="The pixels in an inch."),
)
skip_bad = flag("--skip-bad", help="List unreadable images and go on.")
readmit = flag("--readmit", help="Accept images that were forgotten earlier.")
metric = option("--metric", metavar="euclidean|cosine", help="By default, the model's own.")
matching = together(
    option(
        "--gallery",
        metavar="DATA",
        help="Known people. By default, the training images.",
    ),
    option(
        "--classifier",
        metavar="neighbor|mean",
        help="Compare with each image (the default), or each mean.",
    ),
    metric,
    option(
        "--threshold",
        type=float,
        metavar="D",
        help="A face farther than this is a stranger. By default, the model's threshold.",
    ),
)


def describing(name: str) -> Decorator:
    """Gives the command a `bigsub.Data` for its parameter `name`, if that is set."""

    def decorate(command: Command) -> Command:
        @dataset
        @option(
            "--labels",
            metavar="NAME|FILE",
            help="An array's labels: an array beside it, or a file.",
        )
        @option("--rows", metavar="A:B", help="Use rows A up to, and not including, B.")
        @fill_missing
        @functools.wraps(command)
        def run(**given: Any) -> None:
            how = [given.pop(option) for option in ("dataset", "labels", "rows", "fill_missing")]
            if given[name] is not None:
                given[name] = bigsub.Data(given[name], *how)
            elif any(how):
                raise InputError(
                    f"--dataset, --labels, --rows and --fill-missing describe a --{name}."
                )
            command(**given)

        return run

    return decorate


def compute(command: Command) -> Command:
    """Gives the command a `bigsub.Compute` as its parameter `compute`."""

    @option(
        "--workers", type=int, metavar="N", help="Workers on this machine. By default, one a core."
    )
    @option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster.")
    @option(
        "--scheduler-file", metavar="FILE", help="Use the Dask cluster that this file describes."
    )
    @option("--memory", metavar="SIZE", help="The most memory to use on one machine, such as 4GB.")
    @option(
        "--wait",
        type=float,
        default=120,
        metavar="SECONDS",
        help="How long a cluster may have no worker.",
    )
    @functools.wraps(command)
    def run(**given: Any) -> None:
        from bigsub.execution.allocator import reuse_freed_memory

        reuse_freed_memory()
        names = "workers", "scheduler", "scheduler_file", "memory", "wait"
        command(compute=bigsub.Compute(**{name: given.pop(name) for name in names}), **given)

    return run
