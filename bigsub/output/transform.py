"""`bigsub transform`."""

from dataclasses import dataclass

from bigsub.data.opening import Data
from bigsub.errors import check_count
from bigsub.execution.compute import Compute
from bigsub.messages import Progress, silent
from bigsub.methods.features import project, unit_length
from bigsub.methods.published import Published
from bigsub.output.files import check_output
from bigsub.output.tables import WRITERS, Table, write_table
from bigsub.storage.place import Location


@dataclass(frozen=True)
class Transformed:
    out: str
    n_images: int
    n_components: int
    version: int


def transform(
    model: Location,
    data: Location | Data,
    out: Location,
    *,
    n_components: int | None = None,
    normalize: bool = False,
    version: int | None = None,
    overwrite: bool = False,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Transformed:
    """Compute the features of some images, and write them to a file block by block.

    Parameters
    ----------
    model : str or path-like
        The model's folder.
    data : str, path-like or Data
        The images: a store, a Zarr array, an HDF5 file or a .npy file.
    out : str or path-like
        The file to write. A .zarr, .h5, .npz, .parquet or .csv file gets the `features`, of shape
        (n_images, n_components), with the `names` and `labels`. A .npy file gets only the features.
    n_components : int, default=None
        How many of the model's components to use. By default, all of them.
    normalize : bool, default=False
        Whether to scale each image's features to a length of 1.
    version : int, default=None
        The version of the model. By default, it is the published one.
    overwrite : bool, default=False
        Whether to replace `out` if it exists.
    compute : Compute, default=None
        Where to compute. By default, this machine's cores are used.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Transformed
        Its fields are `out`, `n_images`, `n_components` and `version`.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> np.save("digits.npy", load_digits().images)
    >>> _ = bigsub.fit("digits.npy", "model", n_components=10)
    >>> _ = bigsub.transform("model", "digits.npy", "features.npy")
    >>> np.load("features.npy").shape
    (1797, 10)
    """
    published = Published.open(model, version)
    opened = published.open_data(data)
    path = check_output(out, WRITERS, overwrite, [*published.inputs, *opened.inputs])
    rows, projection = published.rows_of(opened), published.projection
    check_count("n_components", n_components, most=projection.n_components)
    projection = projection.truncated(n_components) if n_components else projection
    with (compute or Compute()).runner(rows, progress=progress) as runner:
        runs = (run.values for run in project(projection, rows, runner))
        write_table(path, Table("features", map(unit_length, runs) if normalize else runs, rows))
    return Transformed(str(out), len(rows), projection.n_components, published.version.number)
