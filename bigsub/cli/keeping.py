"""The commands that keep a model current, and a store in order."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import bigsub
from bigsub.cli import console, describe_upkeep, options

if TYPE_CHECKING:
    from bigsub.workflows.forget import Forgotten

GATE_FAILED = 3

Labels = Annotated[list[str] | None, Option("--label", metavar="L", help="Images with this label.")]
Names = Annotated[list[str] | None, Option("--name", metavar="N", help="Images with this name.")]


def run(
    job: Annotated[str, Argument(metavar="JOB.toml", help="The job file.")],
    json: options.Json = False,
) -> None:
    """Ingest, retrain, and publish if the job's gate passes. Status 3 is a failed gate."""
    with console.progress() as progress:
        result = bigsub.run(job, progress=progress)
    console.show(result, json, partial(describe_upkeep.ran, job))
    if result.failures:
        raise Exit(GATE_FAILED)


def forget(
    store: Annotated[str, Argument(metavar="STORE", help="A store, or a job file for all of its.")],
    label: Labels = None,
    name: Names = None,
    before: Annotated[
        str | None, Option(metavar="DATE", help="Images ingested before this, or before 90d ago.")
    ] = None,
    ingest: Annotated[
        list[int] | None, Option(metavar="VERSION", help="The images that this version added.")
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    json: options.Json = False,
) -> None:
    """Erase images for good, and keep them out."""

    def confirm(doomed: "Forgotten") -> bool:
        console.tell("\n".join(describe_upkeep.doomed(doomed)))
        if yes:
            return True
        print("This cannot be undone. Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    result = bigsub.forget(
        store,
        label=label or (),
        name=name or (),
        before=before,
        ingest=ingest or (),
        confirm=confirm,
    )
    console.show(result, json, describe_upkeep.forgotten)


def relabel(
    store: options.Store,
    to: Annotated[str, Option(metavar="LABEL", help="The right label.")],
    label: Labels = None,
    name: Names = None,
    json: options.Json = False,
) -> None:
    """Correct the label of some images."""
    result = bigsub.relabel(store, to, label=label or (), name=name or ())
    console.show(result, json, lambda _: [f"Images relabelled: {result.changed:,}."])


def restore(
    store: options.Store,
    ingest: Annotated[list[int], Option(metavar="VERSION", help="The version that added them.")],
    json: options.Json = False,
) -> None:
    """Bring back images that a gate has set aside."""
    result = bigsub.restore(store, ingest)
    console.show(result, json, lambda _: [f"Images restored: {result.changed:,}."])


def rollback(
    model: options.Model,
    version: Annotated[int, Argument(metavar="VERSION", help="A version that `info` lists.")],
    json: options.Json = False,
) -> None:
    """Publish an earlier version again."""
    result = bigsub.rollback(model, version)
    console.show(
        result, json, lambda _: [f"Version {version} is published, not {result.previous}."]
    )


def clean(
    path: options.StoreOrModel,
    keep: Annotated[int | None, Option(metavar="N", help="Keep a model's last N versions.")] = None,
    json: options.Json = False,
) -> None:
    """Join a store's small parts, prune a model, and delete what killed runs have left."""
    console.show(bigsub.clean(path, keep=keep), json, describe_upkeep.cleaned)
