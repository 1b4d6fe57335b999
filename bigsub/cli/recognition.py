"""`identify`, `match`, `enroll` and `evaluate`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from click import argument, command, option

import bigsub
from bigsub.cli import console, options
from bigsub.cli.options import flag
from bigsub.messages import counted

if TYPE_CHECKING:
    from bigsub.recognition.enroll import Enrolled
    from bigsub.recognition.evaluate import Evaluated
    from bigsub.recognition.identify import Identified
    from bigsub.recognition.match import Matched
    from bigsub.recognition.verification import Verification


@command
@options.model
@argument(
    "images",
    metavar="IMAGE...",
    nargs=-1,
    required=True,
    help="Image files, folders, or a .npy of rows.",
)
@option("--top", default=1, metavar="N", help="How many people to name.")
@options.align
@options.matching
@options.version
@options.describing("gallery")
@options.compute
@options.json
def identify(**given: Any) -> None:
    """Name the nearest known people for each image."""
    console.call(bigsub.identify, identified, **given)


@command
@options.model
@argument("one", metavar="IMAGE", help="An image file.")
@argument("other", metavar="IMAGE", help="The one to compare it with.")
@option("--threshold", type=float, metavar="D", help="The largest distance that is a match.")
@options.metric
@options.version
@options.json
def match(json: bool, **given: Any) -> None:
    """Say whether two images show the same person."""
    console.show(bigsub.match(**given), json, matched)


@command
@options.model
@argument("label", help="The person's name.")
@argument("images", metavar="IMAGE...", nargs=-1, required=True, help="Image files, or folders.")
@options.align
@options.skip_bad
@options.readmit
@options.compute
@options.json
def enroll(**given: Any) -> None:
    """Add a person to a model's gallery for good, with no refit."""
    console.call(bigsub.enroll, enrolled, **given)


@command
@options.model
@argument("data", help="A store, an array file, shards, or a folder or archive of images.")
@option("--top", default=10, metavar="N", help="Measure the accuracy up to this rank.")
@option(
    "--false-accept",
    type=float,
    metavar="RATE",
    help="Find the threshold that lets in this share of strangers.",
)
@flag("--keep-threshold", help="Keep that threshold with the model's version.")
@option("--pairs", metavar="FILE", help="Verify these pairs: LFW's lists, or a table.")
@options.matching
@options.version
@options.describing("data")
@options.compute
@options.json
def evaluate(**given: Any) -> None:
    """Measure how often labelled images are named correctly."""
    console.call(bigsub.evaluate, evaluated, **given)


def identified(result: Identified) -> Iterator[str]:
    for identity in result.results:
        box = " at {},{} ({}x{})".format(*identity.box) if identity.box else ""
        name = identity.image + box
        if not identity.matches:
            yield f"{name}: no match{' (no face was found)' * identity.not_a_face}"
        for rank, match in enumerate(identity.matches):
            start = f"{name}:" if not rank else " " * (len(name) + 1)
            nearest = f" to {match.name}" if match.name else ""
            yield f"{start} {match.label or '(no label)'}  (distance {match.distance:.4g}{nearest})"
        if identity.not_a_face and identity.matches:
            yield f"{' ' * len(name)}  This is probably not an aligned face."


def matched(result: Matched) -> Iterator[str]:
    distance = f"distance is {result.distance:.4g}"
    if result.same is None:
        yield f"The {distance}. The model has no threshold, so give --threshold for a verdict."
    else:
        verdict = "The same person" if result.same else "Different people"
        yield f"{verdict}: the {distance}, and the threshold {result.threshold:.4g}."


def enrolled(result: Enrolled) -> Iterator[str]:
    added = counted(result.added, "image")
    yield f"Enrolled {added} of {result.label}, who now has {result.n_images:,} in the gallery."


def evaluated(result: Evaluated | Verification) -> Iterator[str]:
    from bigsub.recognition.verification import Verification

    if isinstance(result, Verification):
        yield from _verified(result)
        return
    yield (
        f"Accuracy {result.accuracy:.1%}: {result.n_correct:,} of "
        f"{counted(result.n_images, 'image')} named correctly (version {result.version})."
    )
    yield f"Its 95% interval is {console.interval(result.interval)}."
    ranks = sorted({min(5, top := len(result.rank_accuracy)), top} - {1})
    if shown := [f"among the nearest {k} for {result.rank_accuracy[k - 1]:.1%}" for k in ranks]:
        yield f"The right person is {', and '.join(shown)}."
    if result.threshold is not None:
        rate = result.false_accept_rate
        let_in = "" if rate is None else f", and {rate:.1%} of strangers get a name"
        named = f"{result.identification_rate:.1%} are named correctly"
        yield f"At the threshold {result.threshold:.6g}, {named}{let_in}."
    if result.n_unenrolled:
        images = counted(result.n_unenrolled, "image")
        yield f"Not scored: {images} of people who have no other image in the gallery."
    if result.n_unlabelled:
        yield f"Not scored: {counted(result.n_unlabelled, 'image')} with no label."
    if result.n_bad:
        yield f"Not scored: {counted(result.n_bad, 'file')} with no readable face."
    if result.n_in_gallery:
        yield (
            f"{counted(result.n_in_gallery, 'test image is', 'test images are')} also in the "
            "gallery. None was matched with itself, but this is not a held-out accuracy."
        )


def _verified(result: Verification) -> Iterator[str]:
    yield (
        f"Verification accuracy {result.accuracy:.1%} ± {result.standard_error:.1%}: "
        f"{result.n_pairs:,} pairs in {len(result.fold_accuracies)} folds "
        f"(version {result.version})."
    )
    yield f"Its 95% interval is {console.interval(result.interval)}."
    yield f"Area under the ROC {result.auc:.3f}; equal error rate {result.equal_error_rate:.1%}."
    yield (
        f"The threshold {result.threshold:.6g} accepts {result.true_accept_rate:.1%} of pairs of "
        f"one person, and {result.false_accept_rate:.1%} of the others."
    )
    if result.n_of_training_people:
        yield (
            f"{result.n_of_training_people:,} of the {result.n_images:,} images show people whom "
            "the model was fitted on, so this is not a held-out accuracy."
        )
