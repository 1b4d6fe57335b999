"""The commands that keep a model current, and a store in order."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

from click import argument, command, option

import bigsub
from bigsub.cli import console, describe_upkeep, options
from bigsub.cli.options import flag
from bigsub.errors import BigsubError

if TYPE_CHECKING:
    from bigsub.workflows.forget import Forgotten

GATE_FAILED = 3

choosing = options.together(
    option("--label", multiple=True, metavar="L", help="Images with this label."),
    option("--name", multiple=True, metavar="N", help="Images with this name."),
)


@command
@argument("job", metavar="JOB.toml", help="The job file.")
@options.json
def run(job: str, json: bool) -> None:
    """Ingest, retrain, and publish if the job's gate passes. Status 3 is a failed gate."""
    with console.progress() as progress:
        result = bigsub.run(job, progress=progress)
    console.show(result, json, partial(describe_upkeep.ran, job))
    if result.error:
        raise BigsubError(result.error)
    if result.failures:
        sys.exit(GATE_FAILED)


@command
@argument("store", help="A store, or a job file for all of its.")
@choosing
@option("--before", metavar="DATE", help="Images ingested before this, or before 90d ago.")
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
def forget(store: str, yes: bool, compute: "bigsub.Compute", json: bool, **which: Any) -> None:
    """Erase images for good, from a store and from all that was made from it."""

    def confirm(doomed: "Forgotten") -> bool:
        console.tell("\n".join(describe_upkeep.doomed(doomed)))
        if yes:
            return True
        print("This cannot be undone. Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    # With no option for it, a job file says where to compute.
    chosen = None if compute == bigsub.Compute() else compute
    result = bigsub.forget(
        store, **which, confirm=confirm, compute=chosen, progress=console.LogLines()
    )
    console.show(result, json, describe_upkeep.forgotten)


@command
@options.store
@option("--to", required=True, metavar="LABEL", help="The right label.")
@choosing
@options.json
def relabel(store: str, to: str, label: tuple[str, ...], name: tuple[str, ...], json: bool) -> None:
    """Correct the label of some images."""
    result = bigsub.relabel(store, to, label=label, name=name)
    console.show(result, json, lambda _: [f"Images relabelled: {result.changed:,}."])


@command
@options.store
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
@options.model
@argument("version", type=int, help="A version that `info` lists.")
@options.json
def rollback(model: str, version: int, json: bool) -> None:
    """Publish an earlier version again."""
    result = bigsub.rollback(model, version)
    line = f"Version {version} is published, not {result.previous}."
    console.show(result, json, lambda _: [line])


@command
@options.store_or_model
@option("--keep", type=int, metavar="N", help="Keep a model's last N versions.")
@options.json
def clean(path: str, keep: int | None, json: bool) -> None:
    """Join small parts, prune a model, and delete leftovers."""
    console.show(bigsub.clean(path, keep=keep), json, describe_upkeep.cleaned)
