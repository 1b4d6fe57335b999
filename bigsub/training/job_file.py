"""The TOML file of a scheduled job, checked before any work."""

import tomllib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from bigsub.errors import InputError, check_count, check_names, check_share
from bigsub.execution.compute import Compute
from bigsub.execution.slurm import Slurm
from bigsub.ingestion.reading import Reading
from bigsub.methods.published import Published
from bigsub.recognition.matching import Matcher
from bigsub.storage.locations import is_url, place
from bigsub.storage.place import Location
from bigsub.training.request import FitRequest

T = TypeVar("T")


@dataclass(frozen=True)
class Gate:
    min_accuracy: float | None = None
    max_drop: float | None = None
    #: Of a new batch's labels with the published gallery. By default it follows the accuracy.
    min_agreement: float | None = None
    #: Keeps a threshold for strangers with each version.
    false_accept: float | None = None
    classifier: str = "neighbor"
    #: By default, the one that suits each version.
    metric: str | None = None

    def __post_init__(self) -> None:
        for name in ("min_accuracy", "max_drop", "min_agreement"):
            if not 0 <= (getattr(self, name) or 0) <= 1:
                raise InputError(f"{name} is a share from 0 to 1, not {getattr(self, name)}.")
        check_share("false_accept", self.false_accept)
        Matcher.named(self.classifier, self.metric or "euclidean")

    def matcher(self, model: Published) -> Matcher:
        return Matcher.named(self.classifier, self.metric or model.version.metric)


@dataclass(frozen=True)
class JobFile:
    store: str
    model: str
    sources: list[str] = field(default_factory=list)
    #: A held-out store.
    test: str | None = None
    metrics: str | None = None
    report: str | None = None
    keep_versions: int = 10
    #: A file must have been still for this long.
    settle_seconds: float = 2.0
    ingest: Any = None
    fit: Any = None
    gate: Any = None
    compute: Any = None
    cluster: Any = None


def is_job_file(location: Location) -> bool:
    return not is_url(location) and place(location).is_file()


def read_job(location: Location) -> JobFile:
    """With its tables as settings, and its paths made absolute."""
    path = Path(str(place(location))).absolute()
    try:
        return _job(tomllib.loads(path.read_text("utf-8-sig")), path)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{location} is not valid TOML in UTF-8: {error}.") from None
    except InputError as error:
        # Without their backticks, its keys are not respelled as flags.
        raise InputError(f"In {location}: {error}".replace("`", "")) from None


def _job(given: dict[str, Any], path: Path) -> JobFile:
    def beside(name: str | None) -> Any:
        return name if name is None or is_url(name) else str(path.parent / Path(name).expanduser())

    if isinstance(given.get("sources"), str):
        given["sources"] = [given["sources"]]
    job = _table(given, JobFile, "the top of the file")
    check_count("keep_versions", job.keep_versions)
    fit = _fit(_keys(job.fit, "fit"))
    usual = {"skip_bad": True, "keep_gaps": fit.settings.get("missing") == "impute"}
    reading = _table(usual | _keys(job.ingest, "ingest"), Reading, "[ingest]")
    is_file = reading.labels is not None and Path(beside(str(reading.labels))).is_file()
    labels = beside(str(reading.labels)) if is_file else reading.labels
    named = {"align", "detector", *["features"] * reading.has_network}
    files = {key: beside(str(name)) for key in named if (name := getattr(reading, key))}
    gate = _table(_keys(job.gate, "gate"), Gate, "[gate]")
    if job.test is None and (gate.min_accuracy, gate.max_drop) != (None, None):
        raise InputError("[gate] needs held-out images. Name their store as `test`.")
    compute = _keys(job.compute, "compute")
    if isinstance(compute.get("scheduler_file"), str):
        compute["scheduler_file"] = beside(compute["scheduler_file"])
    if job.cluster is not None:
        slurm = _table(_keys(job.cluster, "cluster"), Slurm, "[cluster]")
        compute["slurm"] = vars(replace(slurm, folder=beside(slurm.folder)))
    if isinstance(weights := fit.settings.get("weights"), str):
        fit.settings["weights"] = beside(weights)
    return replace(
        job,
        **{name: beside(getattr(job, name)) for name in ("store", "model", "test", "report")},
        sources=list(map(beside, job.sources)),
        metrics=beside(job.metrics or f"{path.stem}.metrics.json"),
        ingest=replace(reading, labels=labels, **files),
        fit=replace(fit, constraints=beside(fit.constraints)),
        gate=gate,
        compute=_table(compute, Compute, "[compute]"),
    )


def _fit(given: dict[str, Any]) -> FitRequest:
    given = {"n_components" if key == "k" else key: value for key, value in given.items()}
    own: dict[str, Any] = {
        key: given.pop(key) for key in ("method", "refine", "constraints") if key in given
    }
    request = replace(_table(own, FitRequest, "[fit]"), settings=given)
    if not isinstance(request.constraints, str | None):
        raise InputError("constraints is the name of a file, in quotes.")
    return request


def _keys(table: Any, name: str) -> dict[str, Any]:
    if not isinstance(table, dict | None):
        raise InputError(f"{name} must be a table: write [{name}] above its keys.")
    return {key.replace("-", "_"): value for key, value in (table or {}).items()}


def _table(given: dict[str, Any], kind: type[T], where: str) -> T:
    known = [item.name for item in fields(kind)]  # type: ignore[arg-type]
    given = _keys(given, where)
    check_names(given, known, f"the keys of {where}")
    several = (
        key for key in ("include", "exclude", "drop") if isinstance(given.get(key), str | int)
    )
    try:
        return msgspec.convert(given | {key: [given[key]] for key in several}, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {str(error).replace('$.', '').rstrip('.')}.") from None
