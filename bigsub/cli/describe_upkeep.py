"""The results of scheduled runs and of upkeep, as sentences."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bigsub.notes import counted

if TYPE_CHECKING:
    from bigsub.workflows.forget import Forgotten
    from bigsub.workflows.run import Ran
    from bigsub.workflows.upkeep import Cleaned

MOST_LABELS_SHOWN = 10


def ran(job: str, result: Ran) -> Iterator[str]:
    others = [
        (result.relabelled, "relabelled"),
        (len(result.bad), "unreadable"),
        (result.left_for_later, "still being written"),
    ]
    asides = "".join(f"; {count:,} {what}" for count, what in others if count)
    yield f"Ingested {counted(result.added, 'new image')}{asides}."
    if result.accuracy is not None:
        drop = result.accuracy_drop
        change = f" ({-100 * drop + 0:+.1f} points)" if drop is not None else ""
        yield f"Held-out accuracy: {result.accuracy:.1%}{change}."
    if result.drift and (angles := result.drift.angles):
        increase = result.drift.reconstruction_increase
        error = (
            ""
            if increase is None
            else f"; the old model's error on the new images is {increase:+.0%}"
        )
        mean = math.degrees(sum(angles) / len(angles))
        yield f"Drift: a mean angle of {mean:.1f} degrees{error}."
    if result.failures:
        yield f"The gate failed: {'; '.join(result.failures)}."
    if result.set_aside:
        versions = "".join(f" --ingest {version}" for version in result.rejected_ingests)
        images = counted(result.set_aside, "image")
        yield f"Set aside {images}. To undo that: bigsub restore {job}{versions}"
    if result.published:
        yield f"Published version {result.version}, of {counted(result.n_samples, 'image')}."
    else:
        stays = f"Version {result.version} stays." if result.version else "No version is published."
        yield stays if result.failures else f"Nothing is new. {stays}"


def doomed(result: Forgotten) -> Iterator[str]:
    for store, count in result.stores.items():
        yield f"To be erased from {store}: {counted(count, 'image')}."
    for label, count in sorted(result.labels.items())[:MOST_LABELS_SHOWN]:
        yield f"  {label or '(no label)'}: {count:,}"
    if (more := len(result.labels) - MOST_LABELS_SHOWN) > 0:
        yield f"  and {counted(more, 'more label')}"
    for model in result.models:
        yield f"To be refitted without them, and to lose each version that holds them: {model}"
    for file in result.deleted:
        yield f"To be deleted: {file}"
    for path in result.missing:
        yield f"Out of reach, and taken for deleted: {path}"


def forgotten(result: Forgotten) -> Iterator[str]:
    yield f"Erased {counted(result.removed, 'image')}."
    for model in result.models:
        yield f"Purged {model}."
    for path in result.missing:
        yield f"{path} is gone. If it was moved, `bigsub fit` or `forget` must be run on it there."


def cleaned(result: Cleaned) -> Iterator[str]:
    from bigsub.engine.budget import show_bytes

    pruned = f", and pruned {counted(result.pruned_versions, 'version')}" * bool(
        result.pruned_versions
    )
    yield f"Cleaned the {result.kind}{pruned}. That freed {show_bytes(result.freed_bytes)}."
