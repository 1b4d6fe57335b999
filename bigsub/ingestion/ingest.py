"""`bigsub ingest`: add what is new in some sources to a store."""

import os
from collections.abc import Sequence
from contextlib import ExitStack

from bigsub.errors import ConflictError, DamagedError, InputError, TooNarrowError
from bigsub.execution.compute import Compute
from bigsub.ingestion.attempt import Attempt, Ingested
from bigsub.ingestion.opening import open_sources
from bigsub.ingestion.reading import Reading
from bigsub.messages import Progress, note, silent
from bigsub.storage import editing
from bigsub.storage.locations import resolve
from bigsub.storage.manifest import store_log
from bigsub.storage.place import Location, Place


def ingest(
    sources: Location | Sequence[Location],
    store: Location,
    reading: Reading | None = None,
    *,
    settle: float | None = None,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Ingested:
    """Add the images of folders, archives and array files to a store: all of them, or none.

    `settle` is for a scheduled job's own sources, which may be empty: a file that has not been
    still for so many seconds is left for the next call.
    """
    reading, compute, folder = reading or Reading(), compute or Compute(), resolve(store)
    locations = [sources] if isinstance(sources, str | os.PathLike | Place) else sources
    log = store_log(folder)
    if log.head_for_writing().manifest:
        editing.respell(folder)
    with ExitStack() as resources:
        found, dtype = open_sources(locations, reading, resources, settle), None
        while True:
            base, attempt = log.head_for_writing(), None
            try:
                attempt = Attempt(
                    found, folder, base, reading, dtype, is_scheduled=settle is not None
                )
                appended = attempt.run(compute, progress)
                break
            except (ConflictError, DamagedError, OSError):
                if attempt:
                    attempt.appender.release()
                # Another writer's commit can delete parts that this one is reading or writing.
                if not (attempt.appender.overtaken if attempt else log.has_moved(base)):
                    raise
            except InputError as error:
                if attempt:
                    attempt.appender.abandon()
                if not isinstance(error, TooNarrowError):
                    raise
                note(f"{error}, so the store will hold {(dtype := error.args[1])}.")
    return attempt.report(appended, folder)
