"""`bigsub ingest`: add what is new in some sources to a store."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from bigsub.engine.compute import Compute
from bigsub.errors import ConflictError, DamagedError, InputError
from bigsub.places import Location, place, stamp
from bigsub.progress import Progress, silent
from bigsub.sources.source import Source
from bigsub.storage.folder import Folder
from bigsub.storage.manifest import store_log
from bigsub.workflows.ingest_attempt import Attempt, Ingested
from bigsub.workflows.reading import Reading

#: A file that has been cut short for longer than this is damaged.
STALLED_COPY_SECONDS = 600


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
    reading, compute, folder = reading or Reading(), compute or Compute(), Folder.at(store)
    locations = [sources] if isinstance(sources, str | os.PathLike) else sources
    log = store_log(folder)
    log.head_for_writing()
    with ExitStack() as resources:
        found = [_open(reading, location, resources, settle) for location in locations]
        opened = [source for source in found if source is not None]
        while True:
            base, attempt = log.head_for_writing(), None
            try:
                attempt = Attempt(opened, folder, base, reading, is_scheduled=settle is not None)
                appended = attempt.run(compute, progress)
                break
            except (ConflictError, DamagedError, OSError):
                if attempt:
                    attempt.appender.release()
                # Another writer's commit can delete parts that this one is reading or writing.
                if not (attempt.appender.overtaken if attempt else log.has_moved(base)):
                    raise
            except InputError:
                if attempt:
                    attempt.appender.abandon()
                raise
    return attempt.report(appended, folder, len(found) - len(opened))


def _open(
    reading: Reading, location: Location, resources: ExitStack, settle: float | None
) -> Source | None:
    """None for an archive or an array file that is still being copied in."""
    file = place(location)
    if not settle or not isinstance(file, Path) or not file.is_file():
        return reading.open(location, resources, settle or 0)
    before, age = stamp(file), time.time() - file.stat().st_ctime
    time.sleep(min(max(settle - age, 0), settle))
    try:
        return reading.open(location, resources) if stamp(file) == before else None
    except InputError as error:
        if age > STALLED_COPY_SECONDS or "cut short" not in str(error):
            raise
        return None
