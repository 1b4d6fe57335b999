"""`bigsub.Recognizer`."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bigsub.data.opening import Data, Opened
from bigsub.data.retained import Copy
from bigsub.data.store import open_store
from bigsub.errors import BigsubError, InputError
from bigsub.execution.compute import Compute
from bigsub.messages import note
from bigsub.methods.published import Published
from bigsub.recognition.enroll import one_label
from bigsub.recognition.gallery import Gallery, with_gallery
from bigsub.recognition.identify import Identified, Identifier
from bigsub.recognition.matching import Matcher, Searcher
from bigsub.recognition.probes import as_probes, main_rows
from bigsub.recognition.search import Points
from bigsub.storage.image_format import pixel_digests
from bigsub.storage.manifest import store_log
from bigsub.storage.model import Model
from bigsub.storage.place import Location
from bigsub.storage.text import TEXT, as_labels

#: A version can be pruned while it is being read. Then there is a newer one.
LOAD_ATTEMPTS = 20


@dataclass(frozen=True)
class _Enrolled:
    pixels: np.ndarray
    labels: np.ndarray
    names: np.ndarray


@dataclass(frozen=True)
class _Held:
    model: Model
    data: Opened
    #: Whether the gallery's store has had a commit since.
    store_has_moved: Callable[[], bool]
    #: Without and with the people who were enrolled here.
    base: Identifier
    identifier: Identifier


class Recognizer:
    """Name faces in a long-running program, with the model and the gallery in memory.

    It is thread-safe. Each call checks for a newly published version or a forgotten person, and
    answers from a single version.

    Parameters
    ----------
    model : str or path-like
        The model's folder.
    gallery : str, path-like or Data, default=None
        The labelled images to compare with. If this is a store, images that are ingested later are
        included. By default, they are those that the model's version was fitted on.
    threshold : float, default=None
        The largest distance that counts as a match. By default, it is the one that `evaluate` kept
        with the version, if any. Infinity turns it off.
    classifier : {"neighbor", "mean"}, default=None
        Compare with each gallery image, or with each person's mean. The default is the choice that
        was kept with the version's threshold, or else "neighbor".
    metric : {"euclidean", "cosine"}, default=None
        The distance between features. The default is the choice that was kept with the version's
        threshold, or else the one that suits the model.
    version : int, default=None
        Stay on this version of the model. By default, follow the published one.
    compute : Compute, default=None
        Where to compute the gallery's features. By default, this machine's cores are used.

    Attributes
    ----------
    version : int
        The version of the model that is in use.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> _ = bigsub.ingest("digits.npz", "store")
    >>> _ = bigsub.fit(bigsub.Data("store", rows=":1000"), "model", n_components=20)
    >>> recognizer = bigsub.Recognizer("model")
    >>> image = digits.images[1000]
    >>> recognizer.identify(image)[0].matches[0].label
    '1'
    >>> recognizer.enroll(image, "new")
    >>> recognizer.identify(image)[0].matches[0].label
    'new'
    >>> recognizer.unenroll("new")
    >>> recognizer.identify(image)[0].matches[0].label
    '1'
    """

    def __init__(
        self,
        model: Location,
        gallery: Location | Data | None = None,
        *,
        threshold: float | None = None,
        classifier: str | None = None,
        metric: str | None = None,
        version: int | None = None,
        compute: Compute | None = None,
    ) -> None:
        if not isinstance(model, str | os.PathLike):
            raise InputError("A Recognizer takes a model's folder. Write one with `save`.")
        self._gallery, self._threshold, self._version = gallery, threshold, version
        self._choices, self._compute = (classifier, metric), compute or Compute()
        self._enrolled: tuple[_Enrolled, ...] = ()
        self._lock = threading.Lock()
        self._held = self._load(Model(model), None)

    @property
    def version(self) -> int:
        """The version of the model that is in use."""
        return self._current().published.version.number

    def identify(
        self,
        images: Any,
        *,
        top: int = 1,
        threshold: float | None = None,
        align: Location | None = None,
    ) -> Identified:
        """Name the people in the gallery who are nearest to each image.

        Parameters
        ----------
        images : path, bytes, Pillow image or array, or a list of these
            One image or several. A path names an image file or a folder of them, and bytes are the
            content of a file. An array has shape (height, width) for one grey image, or
            (n_images, height, width) or (n_images, n_features) for several. Images get the same
            preprocessing as the model's training images. Ready descriptors are taken as they are,
            and a .npy file stands for its array.
        top : int, default=1
            The number of different people to name for each image.
        threshold : float, default=None
            The largest distance that counts as a match. By default, it is the recognizer's own.
            Infinity turns it off.
        align : str or path-like, default=None
            A table of each image's eye and mouth positions, if the model's images were aligned.

        Returns
        -------
        result : Identified
            A sequence with an item for each image or, if the model detects faces, for each face.
            An item has `image` (its name), `box` (left, top, width, height), `not_a_face` and
            `matches`, which is nearest first, and empty for a stranger. Each match has a `label`, a
            `distance` and the `name` of that person's nearest image. The result also has the
            `version` and the `threshold` that were used. See docs/json.md.
        """
        identifier = self._current()
        probes = as_probes(images, identifier.published.format, align)
        return identifier.identify(probes, top, self._threshold if threshold is None else threshold)

    def enroll(self, images: Any, label: Any, *, align: Location | None = None) -> None:
        """Add images of one person to this object's gallery, without refitting.

        They stay when the model's version changes, but are not saved to disk. `bigsub.enroll`
        adds them for good.

        Parameters
        ----------
        images : path, bytes, Pillow image or array, or a list of these
            One image or several, as for `identify`.
        label : str or int
            The person, who may be in the gallery already. It is kept as text.
        align : str or path-like, default=None
            A table of each image's eye and mouth positions, if the model's images were aligned.
        """
        text, model = one_label(label), self._current().published
        if not (probes := as_probes(images, model.format, align)):
            raise InputError("Enrolling takes a label and at least one image.")
        pixels, names = main_rows(probes, model), [p.name for p in probes]
        added = _Enrolled(pixels, np.full(len(probes), text, TEXT), np.array(names, TEXT))
        with self._lock:
            self._held = replace(self._held, identifier=_with(self._held.identifier, added))
            self._enrolled += (added,)

    def unenroll(self, label: Any) -> None:
        """Remove the images that `enroll` added for a person. The gallery's own images stay.

        Parameters
        ----------
        label : str or int
            The person. If nothing was enrolled with this label, nothing changes.
        """
        text = as_labels([label])[0].strip()
        with self._lock:
            self._enrolled = tuple(e for e in self._enrolled if e.labels[0] != text)
            self._held = replace(self._held, identifier=self._completed(self._held.base))

    def _current(self) -> Identifier:
        held = self._held
        # While one thread loads a new version the others go on, unless someone was forgotten.
        urgent = held.store_has_moved()
        if (urgent or held.model.overtaken) and self._lock.acquire(blocking=urgent):
            try:
                if self._held is held or self._held.store_has_moved():
                    self._held = self._reloaded(self._held)
            finally:
                self._lock.release()
        return self._held.identifier

    def _reloaded(self, held: _Held) -> _Held:
        for attempt in range(1, LOAD_ATTEMPTS + 1):
            model = held.model
            try:
                return self._load(model := Model(model.folder), held)
            except (BigsubError, OSError) as error:
                if attempt == LOAD_ATTEMPTS or not model.overtaken:
                    problem = error
                    break
        watch = _watch(held.data)
        if held.data.store is not None and open_store(held.data.path).erased & held.data.rows.ids:
            raise problem
        note(f"The recognizer keeps version {held.base.published.version.number}: {problem}")
        return replace(held, model=model, store_has_moved=watch)

    def _load(self, model: Model, held: _Held | None) -> _Held:
        old = held.base.published if held else None
        if old and (self._version or model.version() == old.version):
            published = old
        else:
            published = Published.of(model, self._version)
            if self._threshold is None:
                model.note_lost_threshold(published.version)
        # Watched before it is read, so that no commit can fall between the two.
        watch = _watch(published.gallery_data(self._gallery))
        data = published.gallery_data(self._gallery)
        if held and published is old and data.identity() == held.data.identity():
            return replace(held, model=model, data=data, store_has_moved=watch)

        if published is not old and published.projection.needs:
            training = Copy.of(published.projection.training).dataset()  # type: ignore[attr-defined]
            published = replace(published, projection=published.projection.given(training))
        matcher = Matcher.of(published, *self._choices)
        matcher.threshold(self._threshold, published.version.threshold)

        def in_memory(known: Gallery) -> Identifier:
            names, blocks = known.names(np.arange(len(known.people))), known.in_memory()
            searcher = Searcher(matcher, blocks, len(known.labels))
            return Identifier(
                published, searcher, known.labels, names.__getitem__, known.face_space
            )

        with self._compute.runner(data.rows) as runner:
            base = with_gallery(published, data, runner, in_memory)
        return _Held(model, data, watch, base, self._completed(base))

    def _completed(self, base: Identifier) -> Identifier:
        if not self._enrolled:
            return base
        columns = zip(*(vars(enrolled).values() for enrolled in self._enrolled), strict=True)
        return _with(base, _Enrolled(*map(np.concatenate, columns)))


def _watch(data: Opened) -> Callable[[], bool]:
    if data.store is None:
        return lambda: False
    log = store_log(data.store.rows.folder)
    return partial(log.has_moved, log.head())


def _with(identifier: Identifier, added: _Enrolled) -> Identifier:
    new = [label for label in dict.fromkeys(added.labels) if label not in identifier.labels]
    labels = np.concatenate([identifier.labels, np.array(new, TEXT)])
    numbers = {label: int(np.argmax(labels == label)) for label in set(added.labels)}
    features = identifier.published.projection.apply(added.pixels)
    points = Points(
        features, np.array(list(map(numbers.get, added.labels))), pixel_digests(added.pixels)
    )
    blocks = list(identifier.searcher.gallery)
    names = np.concatenate([identifier.names(np.arange(sum(map(len, blocks)))), added.names])
    searcher = Searcher(identifier.searcher.matcher, [*blocks, points], len(labels))
    return replace(identifier, searcher=searcher, labels=labels, names=names.__getitem__)
