"""`bigsub learn`: from a folder of photos to a recogniser."""

import json
from dataclasses import dataclass, fields, replace
from typing import Any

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
from bigsub.storage.manifest import manifest_of
from bigsub.storage.model import Model
from bigsub.storage.place import Location, Place
from bigsub.storage.versions import Version
from bigsub.training.holding_out import HeldOut, hold_out
from bigsub.training.job_file import read_job
from bigsub.training.request import FitRequest
from bigsub.training.trainer import Trainer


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
    detect: bool = True,
    features: Location | None = None,
    false_accept: float = 0.05,
    compute: Compute | None = None,
    progress: Progress = silent,
    **reading: Any,
) -> Learnt:
    """Make a recogniser from a folder of photos that has a subfolder for each person.

    It finds and describes the faces, fits a model, and measures an accuracy and a threshold for
    strangers by holding photos and people out. Call it again, or `run` its job file, to add more.

    Parameters
    ----------
    photos : str or path-like
        A folder or an archive of photos. Those that have no face are listed, and left out.
    directory : str or path-like
        The folder on this machine in which to write `store`, `model` and `job.toml`.
    detect : bool, default=True
        Whether to find the faces, which needs the photos extra. Turn it off for aligned crops.
    features : str or path-like, default=None
        "lbp", "pixels" or a network's .onnx file, as in `Reading`. A new store gets "lbp".
    false_accept : float, default=0.05
        The share of strangers' photos that the threshold is to let in.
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
    if not detect and reading.get("detector"):
        raise InputError("`detector` is for finding faces, which is turned off. Leave one out.")
    is_new = not (kind_of(store.resolved()) and _has_images(store))
    reading |= {"detect": detect and is_new, "features": features or ("lbp" if is_new else None)}
    reading.setdefault("skip_bad", True)
    options = Reading(**reading)
    taken = ingest(photos, store, options, compute=compute, progress=progress)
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
    _leave_job(job, photos, options, trainer, false_accept)

    def measured(new: Published) -> Version:
        found.append(hold_out(new, rows, runner, false_accept))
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
        metric=(kept or version).metric,
        n_images=taken.n_images,
        n_labels=taken.n_labels,
        added=taken.added,
        bad=taken.bad,
        version=version.number,
    )


def _has_images(store: Place) -> bool:
    return bool(manifest_of(store.resolved()).history)


def _leave_job(job: Place, photos: Location, given: Reading, trainer: Trainer, rate: float) -> None:
    """One that is there already may have been edited, and stays."""
    if job.exists():
        held = read_job(job)
        if absolute(photos) not in map(absolute, held.sources):
            note(f"{job} does not read {photos}. To have it do so, add that to its sources.")
        if held.gate.false_accept != rate:
            note(f"{job} has another false-accept rate, to which its next run will return.")
        return
    paths = {"detector": given.detector, "align": given.align}
    paths |= {"features": given.has_network and given.features}
    paths |= {"labels": given.labelling.is_file and given.labels}
    options = {k: v for k, v in vars(given).items() if v != getattr(Reading(skip_bad=True), k)}
    options |= {key: absolute(path) for key, path in paths.items() if path}
    options |= {key: several(options[key]) for key in {"include", "exclude", "drop"} & {*options}}
    request = trainer.request
    tables = {
        "": {"sources": [absolute(photos)], "store": "store", "model": "model"},
        "\n[ingest]": options,
        "\n[fit]": {"method": request.method, **request.settings} if request.method else {},
        "\n[gate]": {"false_accept": rate},
    }
    lines = ["# After adding photos, run: bigsub run job.toml"]
    for title, keys in tables.items():
        lines += [title, *(f"{key} = {_toml(value)}" for key, value in keys.items())]
    with replacing(job) as draft:
        draft.write_text("\n".join(lines) + "\n", "utf-8")
    record_dependent(open_store(trainer.data.path).rows.folder, "job", job)


def _toml(value: object) -> str:
    """For text, numbers and lists, TOML is JSON that must also escape DEL."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
