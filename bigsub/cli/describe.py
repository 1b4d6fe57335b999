"""Results, as sentences."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from bigsub.notes import counted

if TYPE_CHECKING:
    from bigsub.engine.preview import Preview
    from bigsub.workflows.demo import Demonstrated
    from bigsub.workflows.evaluate import Evaluated
    from bigsub.workflows.fit import Fitted
    from bigsub.workflows.identify import Identified
    from bigsub.workflows.ingest_attempt import Ingested
    from bigsub.workflows.inspect import ModelInfo, StoreInfo
    from bigsub.workflows.report import Reported
    from bigsub.workflows.verification import Verification

HISTORY_LINES = 20


def ingested(result: Ingested) -> Iterator[str]:
    others = [
        (result.skipped - len(result.bad), "{} in the store already", "image was", "images were"),
        (len(result.bad), "{} skipped", "bad file was", "bad files were"),
        (result.passed_over, "{} passed over", "other file was", "other files were"),
        (result.relabelled, "{} relabelled", "image was", "images were"),
    ]
    asides = [f" {text.format(counted(n, one, many))}." for n, text, one, many in others if n]
    yield f"Added {counted(result.added, 'image')}.{''.join(asides)}"
    yield (
        f"The store holds {counted(result.n_images, 'image')} of {_size(result.image_shape)}, "
        f"of {counted(result.n_labels, 'person', 'people')} (version {result.version})."
    )


def fitted(result: Fitted | Preview) -> Iterator[str]:
    from bigsub.engine.preview import Preview

    if isinstance(result, Preview):
        yield from _planned(result)
        return
    model = f"{counted(result.n_components, 'component')} from {counted(result.n_samples, 'image')}"
    if not result.published:
        yield f"Nothing is new. Version {result.version} stays: {model}."
        return
    yield (
        f"Published version {result.version}: {model}. "
        f"Read {counted(result.rows_read, 'image')} in {result.seconds:.1f} s."
    )
    yield from summary(result.summary)


def summary(figures: dict[str, Any]) -> Iterator[str]:
    if "trace_ratio" in figures:
        used, sets = counted(figures["n_used"], "image"), counted(figures["n_sets"], "set")
        yield f"{used} form {sets}. Scatter between over within: {figures['trace_ratio']:.4g}."
    if "landmarks" in figures:
        form = f"on {figures['landmarks']:,} landmarks" if figures["landmarks"] else "exact"
        yield f"The kernel model is {form}, with gamma {figures['gamma']:.4g}."
    if bound := figures.get("error_bound"):
        quantity = "eigenvalue" if "landmarks" in figures else "variance"
        yield f"The components hold {figures['explained_variance_ratio']:.1%} of the variance."
        first, last = (bound["variance"] / figures[f"{end}_variance"] for end in ("first", "last"))
        yield (
            f"Certificate: each true {quantity} is at most {bound['variance']:.4g} above the "
            f"model's ({_percent(first)} of the first, {_percent(last)} of the last)."
        )
        if bound["missed"]:
            yield f"Of that, {bound['missed']:.4g} is what the landmarks miss, in all directions."
        if bound["first_angle"] < math.pi / 2:
            degrees = math.degrees(bound["first_angle"])
            same = " on the same landmarks" * bool(figures.get("landmarks"))
            yield f"The first component is within {degrees:.2g} degrees of the batch one{same}."


def identified(result: Identified) -> Iterator[str]:
    for identity in result.results:
        if not identity.matches:
            yield f"{identity.image}: no match"
        for rank, match in enumerate(identity.matches):
            start = f"{identity.image}:" if not rank else " " * (len(identity.image) + 1)
            nearest = f" to {match.name}" if match.name else ""
            yield f"{start} {match.label or '(no label)'}  (distance {match.distance:.4g}{nearest})"
        if identity.not_a_face:
            yield f"{' ' * len(identity.image)}  This is probably no aligned face."


def evaluated(result: Evaluated | Verification) -> Iterator[str]:
    from bigsub.workflows.verification import Verification

    if isinstance(result, Verification):
        yield from _verified(result)
        return
    yield (
        f"Accuracy {result.accuracy:.1%}: {result.n_correct:,} of "
        f"{counted(result.n_images, 'image')} named rightly (version {result.version})."
    )
    ranks = sorted({min(5, top := len(result.rank_accuracy)), top} - {1})
    if shown := [f"among the nearest {k} for {result.rank_accuracy[k - 1]:.1%}" for k in ranks]:
        yield f"The right person is {', and '.join(shown)}."
    if result.threshold is not None:
        rate = result.false_accept_rate
        let_in = "" if rate is None else f", and {rate:.1%} of strangers get a name"
        named = f"{result.identification_rate:.1%} are named rightly"
        yield f"At the threshold {result.threshold:.6g}, {named}{let_in}."
    if result.n_unenrolled:
        images = counted(result.n_unenrolled, "image")
        yield f"Not scored: {images} of people of whom the gallery has no other."
    if result.n_unlabelled:
        yield f"Not scored: {counted(result.n_unlabelled, 'image')} with no label."
    if result.n_in_gallery:
        yield (
            f"{counted(result.n_in_gallery, 'test image is', 'test images are')} also in the "
            "gallery. None was matched with itself, but this is no held-out accuracy."
        )


def described(result: StoreInfo | ModelInfo) -> Iterator[str]:
    from bigsub.engine.budget import show_bytes
    from bigsub.workflows.inspect import StoreInfo

    yield from _store(result) if isinstance(result, StoreInfo) else _model(result)
    yield f"On disk: {show_bytes(result.bytes)}."
    if len(result.history) > HISTORY_LINES:
        yield f"The last {HISTORY_LINES} of {len(result.history):,} versions (--json lists all):"
    for entry in result.history[-HISTORY_LINES:]:
        details = [
            f"{name.removeprefix('n_').replace('_', ' ')} {_figure(value)}"
            for name, value in entry.items()
            if value and name not in ("version", "time", "published")
        ] + ["published"] * entry.get("published", False)
        yield f"  version {entry['version']}  {entry['time']}  {', '.join(details)}"


def demonstrated(result: Demonstrated) -> Iterator[str]:
    yield f"Rendered synthetic faces of {result.n_people} heads in {result.directory}/faces."
    for number, day in enumerate(result.days, 1):
        yield ""
        yield f"Day {number}: ingested {counted(day.added, 'image')}."
        yield from fitted(day.fit)
        yield f"Accuracy on {result.n_test} held-out synthetic images: {day.accuracy:.1%}."
    yield ""
    yield f"The eigenfaces are in {result.picture}. Open {result.report} to see the whole model."


def reported(result: Reported) -> Iterator[str]:
    yield f"Wrote version {result.version} to {result.out}."
    if result.n_photographs:
        photographs = counted(result.n_photographs, "photograph")
        yield f"The page embeds {photographs}. With --faces 0 it has none."


def _planned(plan: Preview) -> Iterator[str]:
    from bigsub.engine.budget import show_bytes

    if not plan.rows:
        yield "There are no new images to read."
        return
    yield f"{counted(plan.rows, 'new image')} on the {plan.schedule} schedule."
    yield f"Tasks:              {plan.tasks:,}"
    yield f"To read:            {show_bytes(plan.bytes_to_read)}"
    yield f"Worker memory:      {show_bytes(plan.worker_bytes)}, with one thread"
    yield f"Coordinator memory: {show_bytes(plan.coordinator_bytes)}"
    yield f"A checkpoint:       {show_bytes(plan.checkpoint_bytes)}"


def _verified(result: Verification) -> Iterator[str]:
    yield (
        f"Verification accuracy {result.accuracy:.1%} ± {result.standard_error:.1%}: "
        f"{result.n_pairs:,} pairs in {len(result.fold_accuracies)} folds "
        f"(version {result.version})."
    )
    yield f"Area under the ROC {result.auc:.3f}; equal error rate {result.equal_error_rate:.1%}."
    yield (
        f"The threshold {result.threshold:.6g} accepts {result.true_accept_rate:.1%} of pairs of "
        f"one person, and {result.false_accept_rate:.1%} of the others."
    )
    if result.n_of_training_people:
        yield (
            f"{result.n_of_training_people:,} of the {result.n_images:,} images show people whom "
            "the model was fitted on, so this is no held-out accuracy."
        )


def _store(store: StoreInfo) -> Iterator[str]:
    people = counted(store.n_labels, "person", "people")
    yield (
        f"A store of {counted(store.n_images, 'image')} of {_size(store.image_shape)} "
        f"({store.dtype}), of {people}; version {store.version}."
    )
    steps = [f"resized ({store.resize})"] * bool(store.resize) + ["equalised"] * store.equalize
    steps = ["aligned"] * store.aligned + steps
    if steps:
        yield f"New images are {' and '.join(steps)}."
    for version, count in store.set_aside.items():
        yield f"Set aside: {counted(count, 'image')} from ingest {version}."


def _model(model: ModelInfo) -> Iterator[str]:
    if model.n_components is None:
        yield f"A {model.method} model with no published version yet."
    else:
        yield (
            f"A {model.method} model: {counted(model.n_components, 'component')} from "
            f"{counted(model.n_samples, 'image')} of {_size(model.image_shape)}; "
            f"version {model.version}."
        )
    yield from summary(model.summary)
    chosen = (f"{name}={value}" for name, value in model.settings.items() if value)
    yield f"Settings: {', '.join(chosen)}."
    yield f"Data: {model.data or 'given in memory'}."
    if model.checkpoint_samples is not None:
        images = counted(model.checkpoint_samples, "image")
        yield f"An unpublished checkpoint holds {images}. `bigsub fit` goes on from it."


def _figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"


def _size(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) + " values" * (len(shape) == 1)


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
