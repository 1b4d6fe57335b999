"""The images on which a model is tested, which may still be files in a folder or an archive."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from bigsub.data.dataset import Dataset
from bigsub.data.opening import Data, Opened, open_data
from bigsub.errors import InputError, NotRowsError
from bigsub.execution.compute import Compute
from bigsub.ingestion.ingest import ingest
from bigsub.ingestion.reading import Reading
from bigsub.messages import Progress
from bigsub.methods.published import Published
from bigsub.storage.ids import new_id
from bigsub.storage.locations import resolve
from bigsub.storage.manifest import StoreManifest, store_log
from bigsub.storage.place import Location


@dataclass(frozen=True)
class Tested:
    path: str
    rows: Dataset
    #: None if the rows will not outlast the call.
    lasting: Opened | None
    #: Files that could not be read, or in which no face was found.
    n_bad: int = 0

    def reachable_by(self, compute: Compute) -> Compute:
        """A cluster cannot see this machine's temporary files."""
        return compute if self.lasting or not compute.is_remote else Compute()


@contextmanager
def open_tested(
    published: Published, data: Location | Data, progress: Progress
) -> Iterator[Tested]:
    """What must be prepared first is ingested, as the model's own images were, for the call."""
    stored, opened = published.format, None
    with suppress(NotRowsError):
        opened = published.open_data(data)
    if opened and not (opened.store is None and _are_photos(opened, published)):
        yield Tested(opened.path, published.rows_of(opened), opened)
        return
    given = data if isinstance(data, Data) else Data(data)
    if stored.picture.aligned or len(stored.picture.shape) == 1:
        raise InputError(
            f"The model's images were aligned by a file, or are flat rows, so {given.path} cannot "
            f"be prepared like them. Make a store of it first: bigsub ingest {given.path} STORE"
        )
    if not stored.descriptor and not stored.detector:
        stored = replace(stored, resize=stored.resize or "crop")
    reading = Reading(
        labels=given.labels, dataset=given.dataset, fill_missing=given.fill_missing, skip_bad=True
    )
    with tempfile.TemporaryDirectory(prefix="bigsub-") as scratch:
        log = store_log(folder := resolve(scratch) / "test-images")
        log.commit(log.head_for_writing(), StoreManifest(new_id(), stored, is_canonical=True), ())
        taken = ingest(given.path, folder, reading, progress=progress)
        rows = open_data(Data(folder, rows=given.rows)).rows
        yield Tested(str(given.path), rows, None, len(taken.bad))


def _are_photos(opened: Opened, published: Published) -> bool:
    given, stored = opened.rows.format, published.format
    is_other = stored.descriptor or (stored.detector and given.shape != stored.shape)
    return len(given.shape) > 1 and bool(is_other)
