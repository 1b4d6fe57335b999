"""`bigsub transform`."""

from dataclasses import dataclass

from bigsub.engine.compute import Compute
from bigsub.engine.data import Data
from bigsub.engine.job import Job
from bigsub.engine.project import project
from bigsub.places import Location
from bigsub.progress import Progress, silent
from bigsub.workflows.outputs import WRITERS, Table, check_output, write_table
from bigsub.workflows.published import Published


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
    with (compute or Compute()).runner(rows) as runner:
        runs = project(published.projection, Job(rows, runner, progress=progress))
        write_table(path, Table("features", (r.values for r in runs), rows))
    n_components = published.projection.n_components
    return Transformed(str(out), len(rows), n_components, published.version.number)
