"""`bigsub evaluate`."""

from dataclasses import dataclass, replace

import numpy as np

from bigsub.data.opening import Data
from bigsub.errors import InputError, check_count, check_share
from bigsub.execution.compute import Compute
from bigsub.messages import Progress, silent
from bigsub.methods.published import Published
from bigsub.recognition.gallery import Gallery, with_gallery
from bigsub.recognition.intervals import Marks
from bigsub.recognition.matching import Matcher
from bigsub.recognition.scoring import Scores, score_against
from bigsub.recognition.tested import open_tested
from bigsub.recognition.thresholds import measured, stranger_distance
from bigsub.recognition.verification import Verification, verify_pairs
from bigsub.storage.model import Model
from bigsub.storage.place import Location
from bigsub.storage.text import UNLABELLED


@dataclass(frozen=True)
class Evaluated:
    accuracy: float
    #: Its 95% interval, which allows for several images showing one person.
    interval: tuple[float, float]
    #: Entry k − 1 is the share whose person is among the k nearest.
    rank_accuracy: list[float]
    #: The images scored: those of whose person the gallery holds some other image.
    n_images: int
    n_correct: int
    n_unenrolled: int
    n_unlabelled: int
    #: Files that could not be read, or in which no face was found.
    n_bad: int
    #: Test images that the gallery holds too. None of them is matched with itself.
    n_in_gallery: int
    #: With a threshold: the share of scored images named correctly within it, and the share of
    #: unenrolled ones given any name.
    threshold: float | None
    identification_rate: float | None
    false_accept_rate: float | None
    version: int


def evaluate(
    model: Location,
    data: Location | Data,
    *,
    gallery: Location | Data | None = None,
    classifier: str | None = None,
    metric: str | None = None,
    top: int = 10,
    threshold: float | None = None,
    false_accept: float | None = None,
    keep_threshold: bool = False,
    pairs: Location | None = None,
    version: int | None = None,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Evaluated | Verification:
    """Measure how often a model names labelled images correctly.

    An image is never matched with itself or with an exact copy. Images that have no label, and
    images of strangers (people who are not in the gallery), do not count towards the accuracy.

    Parameters
    ----------
    model : str or path-like
        The model's folder.
    data : str, path-like or Data
        The test images, with their labels. A folder or an archive of image files is prepared as the
        model's own images were, in a temporary store.
    gallery : str, path-like or Data, default=None
        The labelled images to compare with. By default, they are those that the model's version was
        fitted on.
    classifier : {"neighbor", "mean"}, default=None
        Compare with each gallery image, or with each person's mean. The default is the choice that
        was kept with the version's threshold, or else "neighbor".
    metric : {"euclidean", "cosine"}, default=None
        The distance between features. The default is the choice that was kept with the version's
        threshold, or else the one that suits the model.
    top : int, default=10
        The highest rank to measure in `rank_accuracy`.
    threshold : float, default=None
        The largest distance that counts as a match. By default, it is the one that `evaluate` kept
        with the version, if any. Infinity turns it off.
    false_accept : float, default=None
        Instead of using `threshold`, find the one that lets in this share of the strangers' images.
        With `pairs`, it is the share of pairs of different people.
    keep_threshold : bool, default=False
        Whether to save the threshold that `false_accept` finds, with the classifier and the metric,
        as the defaults of the model's version.
    pairs : str or path-like, default=None
        A file that lists pairs of images in `data`; see docs/recognition.md. The call then measures
        how well the model tells whether two images show the same person. It cannot be combined with
        `gallery`, `classifier`, `threshold` or `keep_threshold`.
    version : int, default=None
        The version of the model. By default, it is the published one.
    compute : Compute, default=None
        Where to compute. By default, this machine's cores are used.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Evaluated or Verification
        The main fields are `accuracy`, its 95% `interval`, `n_correct`, `n_images` (those scored)
        and `rank_accuracy`, whose entry k - 1 is the share with the right person among the nearest
        k. With `pairs`, they are `accuracy`, `interval`, `auc`,
        `equal_error_rate` and `threshold`. See docs/json.md.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> _ = bigsub.ingest("digits.npz", "store")
    >>> _ = bigsub.split("store", "train", "test", per_label=100)
    >>> _ = bigsub.fit("train", "model", n_components=20)
    >>> result = bigsub.evaluate("model", "test")
    >>> result.n_images, result.accuracy > 0.95
    (797, True)
    """
    check_count("top", top)
    check_share("false_accept", false_accept)
    if keep_threshold and (false_accept is None or pairs is not None):
        raise InputError("`keep_threshold` needs `false_accept`, and cannot be used with `pairs`.")
    if threshold is not None and (false_accept is not None or pairs is not None):
        raise InputError(
            "`false_accept` and `pairs` find their own thresholds. Leave out `threshold`."
        )
    if pairs is not None and (gallery is not None or classifier is not None):
        raise InputError(
            "`pairs` compares images with each other. Leave out `gallery` and `classifier`."
        )
    published, compute = Published.open(model, version), compute or Compute()
    kept, matcher = published.version.threshold, Matcher.of(published, classifier, metric)
    with open_tested(published, data, progress) as test:
        compute = test.reachable_by(compute)
        if pairs is not None:
            with compute.runner(test.rows, progress=progress) as runner:
                return verify_pairs(
                    published, test.rows, runner, pairs, matcher.metric, false_accept
                )
        check_labels(test.rows.labels(), test.path)
        held = published.gallery_data(gallery)
        with compute.runner(test.rows, held.rows, places=[model], progress=progress) as runner:

            def against(known: Gallery) -> Scores:
                check_labels(known.labels, "The gallery")
                return score_against(published.projection, test.rows, matcher, runner, top, known)

            scores = with_gallery(published, held, runner, against)
    if scores.accuracy is None:
        raise InputError(
            f"The gallery holds no other image of anyone in {test.path}, such as "
            f"{max(scores.labels)}. Check that both were labelled the same way."
        )
    if false_accept is None:
        applies = kept and matcher == Matcher.kept(kept)
        threshold = matcher.threshold(threshold, kept if applies else None)
    else:
        threshold = stranger_distance(scores, false_accept)
        if keep_threshold:
            own = None if gallery is None else held
            found = measured(published, scores, false_accept, matcher, test.lasting, own)
            if kept and kept.metric == found.metric:
                found = replace(found, pair_distance=kept.pair_distance)
            writer = Model(model, writing=True)
            writer.amend(replace(writer.version(found.version), threshold=found))
    identified, accepted = (None, None) if threshold is None else scores.rates_within(threshold)
    return Evaluated(
        accuracy=scores.accuracy or 0.0,
        interval=Marks.of(scores.right[scores.scored], scores.truth[scores.scored]).interval(),
        rank_accuracy=scores.rank_accuracy(),
        n_images=int(scores.scored.sum()),
        n_correct=int(scores.right.sum()),
        n_unenrolled=int(scores.strangers.sum()),
        n_unlabelled=int(np.sum(scores.labels == UNLABELLED)),
        n_bad=test.n_bad,
        n_in_gallery=int(scores.in_gallery.sum()),
        threshold=threshold,
        identification_rate=identified,
        false_accept_rate=accepted,
        version=published.version.number,
    )


def check_labels(labels: np.ndarray, where: str) -> None:
    named = labels[labels != UNLABELLED]
    if not len(named):
        raise InputError(f"{where} has no labels, so no answer can be checked. Give `labels`.")
    if (named == named[0]).all():
        raise InputError(
            f"{where} has only one label, {named[0]}, so an accuracy would mean nothing. If the "
            "person is in the file name, ingest the images again with `labels='filename'`."
        )
