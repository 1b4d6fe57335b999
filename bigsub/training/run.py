"""`bigsub run`: ingest, retrain, gate, publish and prune, as a job file says."""

import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

import msgspec

from bigsub.data.arrays.shards import matching
from bigsub.data.opening import open_data
from bigsub.data.store import open_store
from bigsub.errors import BigsubError, ConflictError, DamagedError, InputError
from bigsub.ingestion.attempt import Ingested
from bigsub.ingestion.ingest import ingest
from bigsub.messages import Progress, silent
from bigsub.methods.published import Published
from bigsub.output.files import check_apart, delete_output, replacing
from bigsub.storage import editing
from bigsub.storage.dependents import record_dependent
from bigsub.storage.locations import absolute, place, resolve
from bigsub.storage.log import kind_of
from bigsub.storage.manifest import now
from bigsub.storage.model import Model
from bigsub.storage.place import Location
from bigsub.training.job_file import JobFile, read_job
from bigsub.training.retraining import Outcome, Retraining
from bigsub.training.trainer import Trainer


@dataclass
class Ran(Outcome):
    status: Literal["published", "unchanged", "gate_failed"] = "unchanged"
    added: int = 0
    relabelled: int = 0
    #: Files that could not be read, and files that were still being written.
    bad: list[dict[str, str]] = field(default_factory=list)
    left_for_later: int = 0
    #: The published version, and its images.
    version: int | None = None
    n_samples: int = 0
    pruned_versions: int = 0
    #: What went wrong in the upkeep or the report. All the above holds nonetheless.
    error: str | None = None
    time: str = ""
    seconds: float = 0.0


def run(job: Location, *, progress: Progress = silent) -> Ran:
    """Carry out a job file: ingest new images, update the model, and publish it if it passes.

    The checks that it must pass are called the gate. A failed gate raises no error, so look at the
    result's `status`. The call also deletes old versions, and writes the result to the job's
    metrics file. It is safe to repeat at any time, even after a kill.

    Parameters
    ----------
    job : str or path-like
        A TOML file with the keys `store` and `model`, and optionally those that docs/retraining.md
        lists. Paths in it are relative to its folder.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Ran
        Its main fields are `status` ("published", "unchanged" or "gate_failed"), `failures`,
        `added`, `version` and `accuracy`. See docs/json.md.

    Examples
    --------
    >>> from pathlib import Path
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> _ = Path("job.toml").write_text('''
    ... sources = ["digits.npz"]
    ... store = "store"
    ... model = "model"
    ... settle_seconds = 0
    ... fit.n_components = 10
    ... ''')
    >>> result = bigsub.run("job.toml")
    >>> result.status, result.added, result.version
    ('published', 1797, 1)
    >>> bigsub.run("job.toml").status
    'unchanged'
    """
    started, settings = time.monotonic(), read_job(job)
    _check(settings, job)
    try:
        result = replace(_run(settings, job, progress), time=now())
    except (BigsubError, OSError) as error:
        with suppress(BigsubError, OSError):
            _write_metrics(settings, {"status": "error", "error": str(error), "time": now()})
        raise
    result.seconds = time.monotonic() - started
    try:
        _write_metrics(settings, result)
    except (BigsubError, OSError) as error:
        result.error = result.error or f"The metrics were not written: {str(error).rstrip('.')}."
    return result


def _check(job: JobFile, file: Location) -> None:
    needed = [*job.sources, job.fit.constraints, job.fit.settings.get("weights"), job.ingest.align]
    for name in filter(None, needed):
        if not matching(place(name)):
            raise InputError(f"There is no {name}. Paths in a job file start from its own folder.")
    if job.report and not job.report.lower().endswith((".html", ".htm")):
        raise InputError("The name of the report must end in .html.")
    inputs = [*needed, job.test, job.ingest.labels]
    for output in filter(None, [job.metrics, job.report]):
        check_apart(place(output), [file, job.store, job.model, *filter(None, inputs)])
    if job.test and open_data(job.test, may_be_empty=True).path == absolute(job.store):
        raise InputError("`test` must be a different store from the one that is trained on.")
    job.fit.resolved(model := Model(job.model, writing=True))
    if model.head and (model.head.pin or kind_of(resolve(job.store))):
        Trainer(job.store, job.model, job.fit)


def _run(job: JobFile, file: Location, progress: Progress) -> Ran:
    taken: Ingested | None = None
    if job.sources:
        compute = replace(job.compute, slurm=None)
        options = {"compute": compute, "progress": progress, "settle": job.settle_seconds}
        taken = ingest(job.sources, job.store, job.ingest, **options)
    result = Ran()
    if not job.sources or (taken and taken.version):
        store = open_store(job.store)
        for folder in map(resolve, filter(None, [job.store, job.test])):
            if kind_of(folder):
                record_dependent(folder, "job", file)
        with job.compute.runner(store.rows, places=[job.model], progress=progress) as runner:
            result = Ran(**vars(Retraining(job, store, runner).carry_out()))
    if taken:
        result.added, result.relabelled = taken.added, taken.relabelled
        result.bad, result.left_for_later = taken.bad, taken.left_for_later
    result.status = (
        "gate_failed" if result.failures else "published" if result.published else "unchanged"
    )

    if version := Model(job.model).published:
        result.version, result.n_samples = version.number, version.snapshot.n_samples
    try:
        _tidy(job, result)
    except (BigsubError, OSError) as error:
        result.error = f"The upkeep or the report failed: {error}"
    return result


def _tidy(job: JobFile, result: Ran) -> None:
    if kind_of(store := resolve(job.store)):
        editing.compact(store)
    model = Model(job.model, writing=True)
    result.pruned_versions = model.prune(job.keep_versions)
    if not (job.report and model.published) or _shows(job.report, model.published.number):
        return
    if Published.of(model).projection.rank:
        from bigsub.output.report import report

        compute = replace(job.compute, slurm=None)
        stores = [
            open_store(name) for name in (job.store, job.test) if name and kind_of(resolve(name))
        ]
        try:
            report(job.model, job.report, test=job.test, overwrite=True, compute=compute)
            # A `forget` can have come and gone while the page was made.
            for held in stores:
                held.check_not_erased(held.rows.ids)
        except (ConflictError, DamagedError):
            delete_output(place(job.report))
            raise


def _shows(report: str, version: int) -> bool:
    return place(report).is_file() and f"version {version}</h1>".encode() in place(report).read()


def _write_metrics(job: JobFile, metrics: object) -> None:
    with replacing(place(str(job.metrics))) as draft:
        draft.write_bytes(msgspec.json.format(msgspec.json.encode(metrics)) + b"\n")
