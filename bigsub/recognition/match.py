"""`bigsub match`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bigsub.errors import InputError
from bigsub.methods.published import Published
from bigsub.recognition.matching import Matcher
from bigsub.recognition.probes import as_probes, main_rows
from bigsub.recognition.search import distances, prepared
from bigsub.storage.place import Location


@dataclass(frozen=True)
class Matched:
    #: None, like the threshold, if the model has none and none was given.
    same: bool | None
    distance: float
    threshold: float | None
    version: int


def match(
    model: Location,
    one: Any,
    other: Any,
    *,
    threshold: float | None = None,
    metric: str | None = None,
    version: int | None = None,
) -> Matched:
    """Say whether two images show the same person, who need not be known to the model.

    Parameters
    ----------
    model : str or path-like
        The model's folder.
    one : path, bytes, Pillow image or array
        An image, as for `identify`. Of several faces in a photo, the main one is taken.
    other : path, bytes, Pillow image or array
        The image to compare it with.
    threshold : float, default=None
        The largest distance that counts as a match. By default, it is the one that `learn` measured
        for pairs, or else the model's threshold for strangers.
    metric : {"euclidean", "cosine"}, default=None
        The distance between features. By default, it is the model's own.
    version : int, default=None
        The version of the model. By default, it is the published one.

    Returns
    -------
    result : Matched
        Its main fields are `same`, `distance` and `threshold`. With no threshold, `same` is None.

    Examples
    --------
    >>> import bigsub
    >>> from sklearn.datasets import load_digits
    >>> images = load_digits().images
    >>> bigsub.IncrementalPCA(10).fit(images).save("model")
    >>> [bigsub.match("model", images[0], images[n], threshold=30).same for n in (10, 11)]
    [True, False]
    """
    published = Published.open(model, version)
    matcher, kept = Matcher.of(published, metric=metric), published.version.threshold
    limit = matcher.threshold(threshold, kept)
    if threshold is not None:
        limit = threshold
    elif kept and kept.pair_distance is not None:
        limit = kept.pair_distance
    probes = [as_probes(image, published.format) for image in (one, other)]
    if any(len(some) != 1 for some in probes):
        raise InputError("Give two single images to compare, and no folder.")
    rows = main_rows([*probes[0], *probes[1]], published)
    features = prepared(published.projection.apply(rows), matcher.metric)
    distance = float(distances(np.subtract(*features), matcher.metric))
    same = None if limit is None else distance <= limit
    return Matched(same, distance, limit, published.version.number)
