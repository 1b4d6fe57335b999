"""Options that several commands share."""

from typing import Annotated

from typer import Argument, Option

Model = Annotated[str, Argument(metavar="MODEL", help="The model's folder.")]
Store = Annotated[str, Argument(metavar="STORE", help="The store's folder.")]
Data = Annotated[
    str,
    Argument(metavar="DATA", help="A store, or a Zarr, HDF5 or .npy array, read where it lies."),
]
StoreOrModel = Annotated[str, Argument(metavar="PATH", help="A store or a model.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Version = Annotated[
    int | None, Option("--version", metavar="N", help="Use this version, not the published one.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace OUT if it exists.")]

Dataset = Annotated[
    str | None, Option(metavar="NAME", help="The array of images, in a file that has several.")
]
Labels = Annotated[
    str | None,
    Option(metavar="NAME|FILE", help="An array's labels: an array beside it, or a file."),
]
Rows = Annotated[str | None, Option(metavar="A:B", help="Use rows A up to, and not including, B.")]

Align = Annotated[
    str | None, Option(metavar="FILE", help="Align by the eye and mouth positions in this table.")
]
Gallery = Annotated[
    str | None,
    Option(metavar="DATA", help="The known people. By default, the model's training images."),
]
Classifier = Annotated[
    str | None,
    Option(metavar="neighbor|mean", help="Compare with each image (the default), or each mean."),
]
Metric = Annotated[str | None, Option(metavar="euclidean|cosine", help="By default, euclidean.")]
Threshold = Annotated[
    float | None,
    Option(metavar="D", help="Past this distance is a stranger. By default, the model's own."),
]

Workers = Annotated[
    int | None, Option(metavar="N", help="Workers on this machine. By default, one a core.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask cluster.")]
SchedulerFile = Annotated[
    str | None, Option(metavar="FILE", help="Use the Dask cluster that this file describes.")
]
Memory = Annotated[
    str | None, Option(metavar="SIZE", help="The most memory to use on one machine, such as 4GB.")
]
Wait = Annotated[float, Option(metavar="SECONDS", help="How long a cluster may have no worker.")]
