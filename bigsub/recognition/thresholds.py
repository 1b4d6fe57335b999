"""The threshold for strangers. It holds for one version's features, so each gets its own."""

from contextlib import suppress

from bigsub.data.opening import Opened, open_pinned
from bigsub.errors import DamagedError, InputError
from bigsub.execution.runner import Runner
from bigsub.messages import note
from bigsub.methods.published import Published
from bigsub.recognition.matching import Matcher
from bigsub.recognition.measures import false_accept_threshold
from bigsub.recognition.scoring import Scores, score
from bigsub.storage.pin import Pin
from bigsub.storage.versions import Threshold


def stranger_distance(scores: Scores, rate: float) -> float:
    return false_accept_threshold(scores.matches.distances[scores.strangers, 0], rate)


def measured(
    model: Published,
    scores: Scores,
    rate: float,
    matcher: Matcher,
    test: Opened | None,
    gallery: Opened | None = None,
) -> Threshold:
    """From the `scores` of `test`. With no `gallery`, those are against the training images.

    With no lasting `test`, later versions will hold out training images instead.
    """
    on_test, on_gallery = (
        data.pin(data.rows.ids).seen_from(model.folder) if data else None
        for data in (test, gallery)
    )
    distance, number = stranger_distance(scores, rate), model.version.number
    identified, accepted = scores.rates_within(distance)
    return Threshold(
        *(distance, matcher.classifier, matcher.metric, rate, number, on_test, on_gallery),
        is_held_out=test is None,
        accuracy=scores.accuracy,
        identification_rate=identified,
        false_accept_rate=accepted,
    )


def measured_again(old: Threshold, new: Published, runner: Runner) -> Threshold | None:
    """For a new version, on the same images. None if those are no longer to be had."""
    try:
        if old.test is None:
            raise InputError("The images on which it was measured are not on record.")
        test, matcher = _reopened(old.test, new), Matcher.kept(old)
        gallery = _reopened(old.gallery, new) if old.gallery else None
        scores = score(new, new.rows_of(test), matcher, runner, held=gallery)
        return measured(new, scores, old.false_accept, matcher, test, gallery)
    except (InputError, DamagedError) as error:
        note(
            f"Version {new.version.number} of {new.folder} has no threshold for strangers. {error} "
            "To measure one, evaluate with `false_accept` and `keep_threshold`."
        )
        return None


def _reopened(pin: Pin, model: Published) -> Opened:
    with suppress(InputError):
        if len((opened := open_pinned(pin, model.folder)).rows):
            return opened
    raise InputError(f"The images on which it was measured are no longer in {pin.path}.")
