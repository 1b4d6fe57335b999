"""`bigsub learn`: from a folder of photos to a recogniser."""

from dataclasses import dataclass, fields, replace
from typing import Any

import tomlkit

from bigsub.data.store import open_store
from bigsub.errors import InputError, check_names, check_share
from bigsub.execution.compute import Compute
from bigsub.ingestion.ingest import ingest
from bigsub.ingestion.reading import Reading, several
from bigsub.messages import Progress, note, silent
from bigsub.methods.published import Published
from bigsub.methods.registry import recogniser_for
from bigsub.output.files import replacing
from bigsub.storage.dependents import record_dependent
from bigsub.storage.locations import absolute, is_url, place
from bigsub.storage.log import kind_of
from bigsub.storage.manifest import store_log
from bigsub.storage.model import Model
from bigsub.storage.place import Location, Place
from bigsub.storage.versions import Version
from bigsub.training.holding_out import HeldOut, hold_out
from bigsub.training.job_file import Gate, JobFile, read_job
from bigsub.training.request import FitRequest
from bigsub.training.trainer import Trainer

USUAL_FALSE_ACCEPT = 0.05
_NEW_JOB = """# After adding photos, run: bigsub run job.toml
store = "store"
model = "model"
"""


@dataclass(frozen=True)
class Learnt:
    #: Of the `n_held_out` photos that trial models named. None if nobody has two photos.
    accuracy: float | None
    interval: tuple[float, float] | None
    n_held_out: int
    #: None with too few people. Within it, the shares of the held-out photos that were named
    #: rightly, and of strangers who will get a name.
    threshold: float | None
    identification_rate: float | None
    false_accept_rate: float | None
    metric: str
    n_images: int
    n_labels: int
    added: int
    #: Photos that could not be read, or in which no face was found.
    bad: list[dict[str, str]]
    version: int


def learn(
    photos: Location,
    directory: Location,
    *,
    detect: bool | None = None,
    features: Location | None = None,
    false_accept: float | None = None,
    compute: Compute | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> Learnt:
    """Make a recogniser from a folder of photos that has a subfolder for each person.

    It finds and describes the faces, fits a model, and measures an accuracy and a threshold for
    strangers by holding photos and people out. Call it again, or `run` its job file, to add more.
    The job file remembers the options.

    Parameters
    ----------
    photos : str or path-like
        A folder or an archive of photos. Those that have no face are listed, and left out.
    directory : str or path-like
        The folder on this machine in which to write `store`, `model` and `job.toml`.
    detect : bool, default=None
        Whether to find the faces, as a new store does. Turn it off for aligned crops.
    features : str or path-like, default=None
        "lbp", "pixels" or a network's .onnx file, as in `Reading`. A new store gets "lbp".
    false_accept : float, default=None
        The share of strangers' photos that the threshold is to let in. At first, it is 0.05.
    compute : Compute, default=None
        Where to compute. By default, this machine's cores are used.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.
    **reading
        Any other parameters of `Reading`, such as `detector` or `labels`.

    Returns
    -------
    result : Learnt
        Its main fields are `accuracy` (on held-out photos), `threshold`, `n_images` and `n_labels`.
        See docs/json.md.

    Examples
    --------
    >>> import bigsub
    >>> _ = bigsub.demo()
    >>> result = bigsub.learn("bigsub-demo/faces/day1", "people", detect=False)
    >>> result.n_images, result.n_labels, result.accuracy > 0.95
    (600, 60, True)
    >>> photo = "bigsub-demo/faces/held-out/synthetic-07/21.png"
    >>> bigsub.identify("people/model", photo)[0].matches[0].label
    'synthetic-07'
    """
    check_share("false_accept", false_accept)
    check_names(reading, [item.name for item in fields(Reading)], "the parameters of Reading")
    if is_url(directory) or place(directory).is_file() or kind_of(place(directory).resolved()):
        raise InputError(f"{directory} must be a plain folder on this machine, or a new one.")
    store, model, job = (place(directory) / name for name in ("store", "model", "job.toml"))
    held = read_job(job) if job.exists() else None
    chosen = {"detect": detect, "features": features} | reading
    given = _options(
        store, {k: v for k, v in chosen.items() if v not in (None, (), [], False)}, detect
    )
    options = replace(held.ingest if held else Reading(skip_bad=True), **given)
    # As in a run, the job's own rule for labels must not undo `bigsub relabel`.
    settle = 0 if held and not {"labels", "label_pattern"} & given.keys() else None
    taken = ingest(photos, store, options, settle=settle, compute=compute, progress=progress)
    if taken.n_labels < 2:
        raise InputError(
            f"A recogniser needs two people or more, and {photos} has {taken.n_labels}. Put each "
            "person's photos in a folder of their own, or give `labels='filename'`."
        )
    rows = open_store(store).rows
    method, settings = (
        (None, {}) if Model(model, writing=True).head else recogniser_for(rows.format)
    )
    request = FitRequest(method, settings=settings)
    trainer, found = Trainer(store, model, request), list[HeldOut]()
    gate = held.gate if held else Gate()
    rate = false_accept or gate.false_accept or USUAL_FALSE_ACCEPT
    _write_job(job, held, photos, given, request, rate)
    record_dependent(rows.folder, "job", job)

    def measured(new: Published) -> Version:
        found.append(hold_out(new, rows, runner, rate, gate.classifier, gate.metric))
        return replace(new.version, threshold=found[0].threshold)

    with (compute or Compute()).runner(rows, places=[model], progress=progress) as runner:
        is_current = trainer.train(runner, measured) is None
        if (
            is_current
            and (again := measured(Published.of(trainer.model))) != trainer.model.published
        ):
            trainer.model.amend(again)
    version, kept = trainer.model.version(), found[0].threshold
    return Learnt(
        accuracy=found[0].accuracy,
        interval=found[0].interval,
        n_held_out=len(found[0].right),
        threshold=kept.distance if kept else None,
        identification_rate=kept.identification_rate if kept else None,
        false_accept_rate=kept.false_accept_rate if kept else None,
        metric=gate.metric or version.metric,
        n_images=taken.n_images,
        n_labels=taken.n_labels,
        added=taken.added,
        bad=taken.bad,
        version=version.number,
    )


def _options(store: Place, given: dict[str, Any], detect: bool | None) -> dict[str, Any]:
    """As a job file has them: with the defaults of a new store, and with absolute paths."""
    manifest = store_log(store.resolved()).head_for_writing().manifest
    stored = manifest.format if manifest else None
    if detect is False and (given.get("detector") or (stored and stored.picture.detector)):
        raise InputError(
            f"The faces in {store} are found by a detector, so that cannot be turned off. Leave "
            "out `detector`, or give a new folder."
        )
    if stored is None:
        given = {"detect": detect is not False, "features": "lbp"} | given
    elif detect is None and not stored.picture.detector:
        note(f"{store} was made of whole images, so no faces are looked for.")
    reading = Reading(**given)
    files = {"detector", "align", *["features"] * reading.has_network}
    files |= {"labels"} if reading.labelling.is_file else set()
    given |= {key: absolute(given[key]) for key in files & given.keys()}
    return given | {key: several(given[key]) for key in {"include", "exclude", "drop"} & {*given}}


def _write_job(
    job: Place,
    held: JobFile | None,
    photos: Location,
    options: dict[str, Any],
    request: FitRequest,
    rate: float,
) -> None:
    """Whatever else the user has written into it stays."""
    page = tomlkit.parse(job.read().decode("utf-8-sig") if held else _NEW_JOB)
    if absolute(photos) not in map(absolute, held.sources if held else ()):
        page["sources"] = [*several(page.get("sources", ())), absolute(photos)]
    tables = {
        "ingest": {key: value for key, value in options.items() if key != "readmit"},
        "fit": {"method": request.method, **request.settings} if request.method else {},
        "gate": {"false_accept": rate},
    }
    for title, keys in tables.items():
        page.setdefault(title, {}).update(keys)
    with replacing(job) as draft:
        draft.write_text(tomlkit.dumps(page), "utf-8")
