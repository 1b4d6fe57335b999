"""`bigsub fit`."""

import time
from dataclasses import dataclass
from typing import Any

from bigsub.engine.compute import Compute
from bigsub.engine.data import Data
from bigsub.engine.preview import Preview, preview
from bigsub.methods.checks import check_count
from bigsub.notes import counted, note
from bigsub.places import Location
from bigsub.progress import Progress, silent
from bigsub.workflows.fitting import Fitting
from bigsub.workflows.request import Request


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


def fit(
    data: Location | Data,
    model: Location,
    *,
    method: str | None = None,
    n_components: int | None = None,
    center: str | None = None,
    spare: int | None = None,
    block_size: int | None = None,
    half_life: float | None = None,
    schedule: str | None = None,
    kernel: str | None = None,
    gamma: float | None = None,
    degree: int | None = None,
    landmarks: int | str | None = None,
    n_pca: int | None = None,
    units: str | None = None,
    constraints: Location | None = None,
    refine: int = 0,
    dry_run: bool = False,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Fitted | Preview:
    """Start a model, resume it or catch it up, and publish the result as a new version.

    A setting left at None is the model's own, or the default for a new model. `dry_run`
    returns the plan, and changes nothing.
    """
    started = time.monotonic()
    check_count("--refine", refine, least=0)
    given = {
        "n_components": n_components,
        "center": center,
        "spare": spare,
        "block_size": block_size,
        "half_life": half_life,
        "schedule": schedule,
        "kernel": kernel,
        "gamma": gamma,
        "degree": degree,
        "landmarks": landmarks,
        "n_pca": n_pca,
        "units": units,
    }
    fitting = Fitting(data, model, Request(method, refine, constraints, given))
    with (compute or Compute()).runner(fitting.data.rows, places=[model]) as runner:
        job = fitting.job(runner, progress, refine, constraints)
        if dry_run:
            return preview(fitting.settings, fitting.state, job)
        fitting.learn(job)
        if not (unchanged := fitting.up_to_date()):
            candidate = fitting.candidate(job)
        version = unchanged or fitting.publish(fitting.with_threshold(candidate, runner))
    found, asked = version.summary["n_components"], fitting.settings.n_components
    if not unchanged and (rank := candidate.projection.rank) < (asked or found):
        rest = f"The model has {found}: the others have no variance." if found > rank else ""
        note(
            f"The data has only {counted(rank, 'component')}, not {asked or found}. {rest}".strip()
        )
    return Fitted(
        method=fitting.method.name,
        n_components=found,
        n_samples=version.snapshot.n_samples,
        rows_read=fitting.rows_read,
        version=version.number,
        published=not unchanged,
        seconds=time.monotonic() - started,
        summary=version.summary,
    )
