"""`bigsub ingest`: add what is new in some sources to a store."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, islice
from typing import Any

from bigsub.data.batches import as_array
from bigsub.data.labels import row_labels
from bigsub.errors import ConflictError, DamagedError, InputError, TooNarrowError
from bigsub.execution.compute import Compute
from bigsub.ingestion.attempt import Attempt, Ingested
from bigsub.ingestion.in_memory import open_in_memory
from bigsub.ingestion.opening import Sources, open_sources
from bigsub.ingestion.reading import Reading
from bigsub.messages import Progress, note, silent
from bigsub.storage import editing
from bigsub.storage.locations import resolve
from bigsub.storage.manifest import store_log
from bigsub.storage.place import Location, Place


def ingest(
    sources: Any,
    store: Location,
    reading: Reading | None = None,
    *,
    labels: Any = None,
    settle: float | None = None,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Ingested:
    """Add images to a store, and skip those that it already has.

    All the new images are added as one version or, if the call fails, none of them.

    Parameters
    ----------
    sources : str or path-like, a list of these, an array, or an iterable
        Folders of images, archives, array files or tables, in the formats that docs/data.md lists.
        Or the images themselves: an array, or an iterable of arrays, batches or Pillow images, each
        of which may be paired with its labels. An iterable is first copied to a temporary file.
    store : str or path-like
        The store's folder. It is created if it does not exist.
    reading : Reading, default=None
        How to preprocess and label the images. By default, they become grey, and are labelled by
        their folder or by an array of labels in the same file.
    labels : array-like of shape (n_images,), default=None
        A label for each image, in order, in place of any that the sources have.
    settle : float, default=None
        For scheduled jobs: leave a file for the next call unless it has been unchanged for this
        many seconds. The sources may then also be empty.
    compute : Compute, default=None
        Where to compute. By default, this machine's cores are used.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Ingested
        Its main fields are `added`, `skipped` and `bad`, and the store's `n_images`, `n_labels`,
        `image_shape` and `version` afterwards. See docs/json.md.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> result = bigsub.ingest("digits.npz", "store")
    >>> result.added, result.n_labels, result.image_shape
    (1797, 10, (8, 8))
    >>> bigsub.ingest("digits.npz", "store").added
    0
    """
    reading = reading or Reading()
    with ExitStack() as resources:
        # A folder that is no store is refused before the sources are listed.
        store_log(resolve(store)).head_for_writing()
        found = open_given(sources, reading, resources, settle)
        if labels is not None:
            found.label(row_labels(as_array(labels), sum(map(len, found.opened)), "`labels`"))
        is_scheduled = settle is not None
        return take_in(found, resolve(store), reading, compute, progress, is_scheduled=is_scheduled)


def take_in(
    found: Sources,
    folder: Place,
    reading: Reading,
    compute: Compute | None,
    progress: Progress,
    *,
    is_scheduled: bool = False,
    is_enrolment: bool = False,
) -> Ingested:
    """Starts again until it has committed, whatever other writers do meanwhile."""
    log, dtype = store_log(folder), None
    if log.head_for_writing().manifest:
        editing.respell(folder)
    if compute is None or (found.is_in_memory and compute.is_remote):
        compute = Compute()
    while True:
        base, attempt = log.head_for_writing(), None
        try:
            attempt = Attempt(found, folder, base, reading, dtype, is_scheduled=is_scheduled)
            appended = attempt.run(compute, progress, is_enrolment=is_enrolment)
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


def open_given(
    given: Any, reading: Reading, resources: ExitStack, settle: float | None = None
) -> Sources:
    first = given = [given] if isinstance(given, str | os.PathLike | Place) else given
    if isinstance(given, Iterator):
        given = chain(first := list(islice(given, 1)), given)
    is_listed = isinstance(first, list | tuple | set)
    if is_listed and all(isinstance(item, str | os.PathLike | Place) for item in first):
        return open_sources(list(given), reading, resources, settle)
    return Sources([open_in_memory(given, reading, resources)], is_in_memory=True)
