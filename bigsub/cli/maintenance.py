"""`info`, `verify`, `forget`, `relabel`, `restore`, `rollback` and `clean`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from click import argument, command, echo, option

import bigsub
from bigsub.cli import console, options
from bigsub.cli.options import flag
from bigsub.messages import counted, shape_of, show_bytes

if TYPE_CHECKING:
    from bigsub.maintenance.forget import Forgotten
    from bigsub.maintenance.inspect import ModelInfo, StoreInfo
    from bigsub.maintenance.upkeep import Cleaned


store_or_job = argument("store", help="A store, or a job file for the stores that it names.")
choosing = options.together(
    option("--label", multiple=True, metavar="L", help="Images with this label."),
    option("--name", multiple=True, metavar="N", help="Images with this name."),
)
MOST_LABELS_SHOWN = 10
HISTORY_LINES = 20


@command
@store_or_job
@choosing
@option(
    "--before", metavar="DATE", help="Images ingested before this date, or this age, such as 90d."
)
@option(
    "--ingest",
    type=int,
    multiple=True,
    metavar="VERSION",
    help="The images that this version added.",
)
@flag("--yes", "-y", help="Do not ask.")
@options.compute
@options.json
def forget(store: str, yes: bool, compute: bigsub.Compute, json: bool, **which: Any) -> None:
    """Erase images for good, from a store and from all that was made from it."""

    def confirm(foreseen: Forgotten) -> bool:
        console.tell("\n".join(doomed(foreseen)))
        if yes:
            return True
        echo("This cannot be undone. Go ahead? (--yes skips this.) [y/N] ", nl=False, err=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    # With no option for it, a job file says where to compute.
    chosen = None if compute == bigsub.Compute() else compute
    result = bigsub.forget(
        store, **which, confirm=confirm, compute=chosen, progress=console.LogLines()
    )
    console.show(result, json, forgotten)


@command
@store_or_job
@option("--to", required=True, metavar="LABEL", help="The right label.")
@choosing
@options.json
def relabel(store: str, to: str, label: tuple[str, ...], name: tuple[str, ...], json: bool) -> None:
    """Correct the label of some images."""
    result = bigsub.relabel(store, to, label=label, name=name)
    console.show(result, json, lambda _: [f"Images relabelled: {result.changed:,}."])


@command
@store_or_job
@option(
    "--ingest",
    type=int,
    multiple=True,
    required=True,
    metavar="VERSION",
    help="The version that added them.",
)
@options.json
def restore(store: str, ingest: tuple[int, ...], json: bool) -> None:
    """Bring back images that a gate has set aside."""
    result = bigsub.restore(store, ingest)
    console.show(result, json, lambda _: [f"Images restored: {result.changed:,}."])


@command
@argument("model", help="The model's folder, or its job file.")
@argument("version", type=int, help="A version that `info` lists.")
@options.json
def rollback(model: str, version: int, json: bool) -> None:
    """Publish an earlier version again."""
    result = bigsub.rollback(model, version)
    line = f"Rolled back from version {result.previous} to version {version}."
    console.show(result, json, lambda _: [line])


@command
@options.store_or_model
@option("--keep", type=int, metavar="N", help="Keep a model's last N versions.")
@options.json
def clean(path: str, keep: int | None, json: bool) -> None:
    """Join small parts, prune a model, and delete leftovers."""
    console.show(bigsub.clean(path, keep=keep), json, cleaned)


@command
@options.store_or_model
@flag("--people", help="List who is there, and how many images each has.")
@options.version
@options.json
def info(json: bool, **given: Any) -> None:
    """Describe a store or a model, and list its versions."""
    console.show(bigsub.info(**given), json, described)


@command
@options.store_or_model
@options.json
def verify(**given: Any) -> None:
    """Check every chunk of a store or a model against its checksum."""
    line = "The {0.kind} is intact: every checksum matches."
    console.call(bigsub.verify, lambda result: [line.format(result)], **given)


def doomed(result: Forgotten) -> Iterator[str]:
    for store, count in result.stores.items():
        yield f"To be erased from {store}: {counted(count, 'image')}."
    for label, count in sorted(result.labels.items())[:MOST_LABELS_SHOWN]:
        yield f"  {label or '(no label)'}: {count:,}"
    if (more := len(result.labels) - MOST_LABELS_SHOWN) > 0:
        yield f"  and {counted(more, 'more label')}"
    for model in result.models:
        yield f"To be refitted, and to lose the versions that hold these images: {model}"
    for file in result.deleted:
        yield f"To be deleted: {file}"
    for path in result.missing:
        yield f"Not found, and assumed to be deleted: {path}"


def forgotten(result: Forgotten) -> Iterator[str]:
    yield f"Erased {counted(result.removed, 'image')}."
    for model in result.models:
        yield f"Removed them from {model}."
    for path in result.missing:
        yield f"{path} is gone. If it was moved, `bigsub fit` or `forget` must be run on it there."


def cleaned(result: Cleaned) -> Iterator[str]:
    pruned = f", and pruned {counted(result.pruned_versions, 'version')}" * bool(
        result.pruned_versions
    )
    yield f"Cleaned the {result.kind}{pruned}. That freed {show_bytes(result.freed_bytes)}."


def described(result: StoreInfo | ModelInfo) -> Iterator[str]:
    from bigsub.maintenance.inspect import StoreInfo

    yield from _store(result) if isinstance(result, StoreInfo) else _model(result)
    if result.detector:
        yield f"Faces are found by {result.detector}."
    if result.features != "pixels":
        yield f"Faces are described by {result.features}."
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
    if result.people is not None:
        yield "People, and their images:"
        yield from (f"  {label or '(no label)'}: {n:,}" for label, n in result.people.items())


def _store(store: StoreInfo) -> Iterator[str]:
    people = counted(store.n_labels, "person", "people")
    yield (
        f"A store of {counted(store.n_images, 'image')} of {shape_of(store.image_shape)} "
        f"({store.dtype}), of {people}; version {store.version}."
    )
    steps = [f"resized ({store.resize})"] * bool(store.resize) + ["equalised"] * store.equalize
    steps = ["aligned"] * store.aligned + steps
    if steps:
        yield f"New images are {' and '.join(steps)}."
    for version, count in store.set_aside.items():
        yield f"Set aside: {counted(count, 'image')} from ingest {version}."


def _model(model: ModelInfo) -> Iterator[str]:
    from bigsub.methods.registry import describe

    if model.n_components is None:
        yield "A model with no published version yet."
    else:
        yield (
            f"A model of {counted(model.n_components, 'component')} from "
            f"{counted(model.n_samples, 'image')} of {shape_of(model.image_shape)}; "
            f"version {model.version}."
        )
    yield from describe(model.method, model.summary)
    chosen = {"method": model.method} | model.settings
    shown = (f"{k}={v}" for k, v in chosen.items() if v is not None and v is not False)
    yield f"Settings: {', '.join(shown)}."
    yield f"Data: {model.data or 'merged, or given in memory'}."
    if model.checkpoint_samples is not None:
        images = counted(model.checkpoint_samples, "image")
        yield f"An unpublished checkpoint holds {images}. `bigsub fit` goes on from it."


def _figure(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
