"""`bigsub fit`."""

import time
from dataclasses import dataclass
from typing import Any

from bigsub.data.opening import Data
from bigsub.execution.budget import BASELINE_BYTES, Budget
from bigsub.execution.compute import Compute
from bigsub.messages import Progress, counted, note, silent
from bigsub.methods.plan import Plan
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.place import Location
from bigsub.training.request import FitRequest
from bigsub.training.trainer import Trainer


@dataclass(frozen=True)
class Fitted:
    method: str
    n_components: int
    n_samples: int
    #: By this call. A refining pass reads every row once more.
    rows_read: int
    version: int
    #: False if nothing was new.
    published: bool
    seconds: float
    summary: dict[str, Any]


@dataclass(frozen=True)
class Preview:
    """The plan with which a fit begins. Refining passes, or a rebuild, may follow it."""

    schedule: str
    rows: int
    tasks: int
    bytes_to_read: int
    #: For a worker with one thread.
    worker_bytes: int
    coordinator_bytes: int
    checkpoint_bytes: int


def fit(
    data: Location | Data,
    model: Location,
    *,
    method: str | None = None,
    refine: int = 0,
    constraints: Location | None = None,
    dry_run: bool = False,
    compute: Compute | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Fitted | Preview:
    """Start a model, resume it or catch it up, and publish the result as a new version.

    A setting left out is the model's own, or the default for a new model. `dry_run`
    returns the plan, and changes nothing.
    """
    started = time.monotonic()
    trainer = Trainer(data, model, FitRequest(method, refine or 0, constraints, settings))
    rows = trainer.data.rows
    with (compute or Compute()).runner(rows, places=[model], progress=progress) as runner:
        if dry_run:
            return _preview(trainer.plan(runner) or Plan(list), rows.format, runner.budget)
        new = trainer.train(runner)
    version = trainer.model.version()
    found, asked = version.summary["n_components"], version.snapshot.settings.get("n_components")
    if new and new.rank < (asked or found):
        rest = f" The model has {found}: the others have no variance." * (found > new.rank)
        note(f"The data has only {counted(new.rank, 'component')}, not {asked or found}.{rest}")
    return Fitted(
        method=trainer.method.name,
        n_components=found,
        n_samples=version.snapshot.n_samples,
        rows_read=trainer.rows_read,
        version=version.number,
        published=new is not None,
        seconds=time.monotonic() - started,
        summary=version.summary,
    )


def _preview(plan: Plan[Any], stored: ImageFormat, budget: Budget) -> Preview:
    if plan.rows:
        budget.require(plan.needs)
    read = (plan.rows + plan.rows_reread) * stored.row_bytes
    memory = BASELINE_BYTES + plan.needs.task, BASELINE_BYTES + plan.needs.coordinator
    return Preview(plan.schedule, plan.rows, plan.tasks, read, *memory, plan.checkpoint_bytes)
