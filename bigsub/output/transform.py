"""`bigsub transform`."""

from dataclasses import dataclass

from bigsub.data.opening import Data
from bigsub.execution.compute import Compute
from bigsub.messages import Progress, silent
from bigsub.methods.features import project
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
    version: int | None = None,
    overwrite: bool = False,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Transformed:
    """Write the features of `data`, with their names and labels, to .zarr, .h5, .npy or .csv."""
    published = Published.open(model, version)
    opened = published.open_data(data)
    path = check_output(out, WRITERS, overwrite, [*published.inputs, *opened.inputs])
    rows = published.rows_of(opened)
    with (compute or Compute()).runner(rows, progress=progress) as runner:
        runs = project(published.projection, rows, runner)
        write_table(path, Table("features", (r.values for r in runs), rows))
    n_components = published.projection.n_components
    return Transformed(str(out), len(rows), n_components, published.version.number)
