"""`bigsub enroll`."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from bigsub.errors import InputError
from bigsub.execution.compute import Compute
from bigsub.ingestion.decoding import is_named_as_image
from bigsub.ingestion.ingest import open_given, take_in
from bigsub.ingestion.reading import Reading
from bigsub.messages import Progress, counted, note, silent
from bigsub.methods.published import Published
from bigsub.recognition.probes import as_picture, each_image
from bigsub.storage.locations import place
from bigsub.storage.place import Location
from bigsub.storage.text import TEXT, UNLABELLED, as_labels


@dataclass(frozen=True)
class Enrolled:
    label: str
    added: int
    #: The person's images in the model's gallery now.
    n_images: int


def enroll(
    model: Location,
    label: Any,
    images: Any,
    *,
    align: Location | None = None,
    skip_bad: bool = False,
    readmit: bool = False,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Enrolled:
    """Add images of one person to a model's gallery for good, without refitting.

    They go into the store that the model was fitted on. So `forget` erases them like any others,
    and the next `fit` or `run` learns from them. If one cannot be read, none is added.

    Parameters
    ----------
    model : str or path-like
        The model's folder.
    label : str or int
        The person, who may be in the gallery already. It is kept as text.
    images : path, bytes, Pillow image or array, or a list of these
        One image or several, as for `identify`. Of several faces in a photo, the main one is taken.
    align : str or path-like, default=None
        A table of each image's eye and mouth positions, if the model's images were aligned.
    skip_bad : bool, default=False
        Whether to list the images that have no readable face, and go on without them.
    readmit : bool, default=False
        Whether to accept images that `forget` has erased from the store.
    compute : Compute, default=None
        Where to compute. By default, this machine's cores are used.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Enrolled
        Its fields are `label`, `added` and `n_images` (the person's images in the gallery now).

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> known = digits.target < 9
    >>> _ = bigsub.ingest(digits.images[known], "store", labels=digits.target[known])
    >>> _ = bigsub.fit("store", "model", n_components=20)
    >>> nines = digits.images[~known]
    >>> bigsub.enroll("model", "nine", nines[1:]).added
    179
    >>> bigsub.identify("model", nines[0])[0].matches[0].label
    'nine'
    """
    published, text = Published.open(model), one_label(label)
    if (pin := published.version.snapshot.pin) is None or pin.store_version is None:
        raise InputError(
            f"{model} was not fitted on a store, so it has nowhere to keep people. Ingest them "
            "into a store, and give that to `identify` as `gallery`."
        )
    if is_named_as_image(text) and place(text).is_file():
        raise InputError(f"{text} is an image. Give the person's name first, and then the images.")
    store = published.gallery_data(None).store
    keep_gaps = published.projection.imputes
    reading = Reading(align=align, skip_bad=skip_bad, readmit=readmit, keep_gaps=keep_gaps)
    assert store is not None
    given = list(each_image(images, published.format))
    are_paths = [isinstance(item, str | os.PathLike) for item in given]
    if not given or any(are_paths) > all(are_paths):
        raise InputError("Give at least one image, and either only paths or none.")
    if any(isinstance(item, bytes | Image.Image) for item in given) or _differ(given):
        given = list(map(as_picture, given))
    with ExitStack() as resources:
        sources = np.stack(given) if isinstance(given[0], np.ndarray) else given
        found = open_given(sources, reading, resources)
        found.label(np.full(sum(map(len, found.opened)), text, TEXT))
        taken = take_in(found, store.rows.folder, reading, compute, progress, is_enrolment=True)
    if known := taken.skipped - taken.forgotten - len(taken.bad):
        note(
            f"{counted(known, 'image was', 'images were')} in the store already, and stay as they "
            "were. `bigsub relabel` changes a label, and brings back what a gate has set aside."
        )
    if not (count := int(np.sum(published.gallery_data(None).rows.labels() == text))):
        raise InputError(f"No image of {text} was added.")
    return Enrolled(text, taken.added, count)


def one_label(label: Any) -> str:
    if np.ndim(label):
        raise InputError("Enroll one person at a time, with one label.")
    if (text := as_labels([label])[0].strip()) == UNLABELLED:
        raise InputError("Enrolling takes a label and at least one image.")
    return text


def _differ(given: list[Any]) -> bool:
    return len({np.shape(item) for item in given}) > 1
