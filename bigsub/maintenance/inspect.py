"""`bigsub info` and `bigsub verify`."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from bigsub.data.arrays.shards import natural
from bigsub.data.dataset import Dataset
from bigsub.data.store import open_store
from bigsub.errors import DamagedError, InputError
from bigsub.messages import Progress, note, silent
from bigsub.methods.published import Published
from bigsub.storage.dependents import dependents
from bigsub.storage.groups import Group
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.locations import resolve
from bigsub.storage.log import required_kind, verify_records
from bigsub.storage.manifest import store_log
from bigsub.storage.model import Model
from bigsub.storage.place import Location, Place


@dataclass(frozen=True)
class StoreInfo:
    kind: str
    version: int
    n_images: int
    image_shape: tuple[int, ...]
    n_labels: int
    dtype: str
    resize: str | None
    equalize: bool
    aligned: bool
    #: "pixels", "lbp" or a network's file; and the file that finds the faces, if any.
    features: str
    detector: str | None
    #: If asked for, each label with its number of images.
    people: dict[str, int] | None
    #: How many images of each ingest are set aside.
    set_aside: dict[int, int]
    n_parts: int
    bytes: int
    history: list[dict[str, Any]]


@dataclass(frozen=True)
class ModelInfo:
    kind: str
    #: None until a fit has finished.
    version: int | None
    method: str
    n_components: int | None
    n_samples: int
    image_shape: tuple[int, ...]
    features: str
    detector: str | None
    people: dict[str, int] | None
    metric: str | None
    settings: dict[str, Any]
    data: str | None
    summary: dict[str, Any]
    #: The rows in the checkpoint, if it is ahead of every version.
    checkpoint_samples: int | None
    bytes: int
    history: list[dict[str, Any]]


@dataclass(frozen=True)
class Verified:
    kind: str
    n_groups: int
    bytes: int


def info(
    path: Location, *, version: int | None = None, people: bool = False
) -> StoreInfo | ModelInfo:
    """Describe a store or a model, and list its versions.

    Parameters
    ----------
    path : str or path-like
        The folder of a store or a model.
    version : int, default=None
        By default, it is a store's latest version, or a model's published one.
    people : bool, default=False
        Whether to count the images of each person in the store, or in the model's gallery.

    Returns
    -------
    result : StoreInfo or ModelInfo
        Both have `kind` ("store" or "model"), `version`, `image_shape`, `bytes` and `history`. A
        store also has `n_images` and `n_labels`, and a model has `method`, `settings`,
        `n_components` and `n_samples`. See docs/json.md.

    Examples
    --------
    >>> import bigsub
    >>> from sklearn.datasets import load_digits
    >>> bigsub.IncrementalPCA(10).fit(load_digits().images).save("model")
    >>> result = bigsub.info("model")
    >>> result.kind, result.method, result.n_samples, result.version
    ('model', 'pca', 1797, 1)
    """
    folder = resolve(path)
    describe = _store_info if required_kind(folder) == "store" else _model_info
    return describe(folder, version, people)


def verify(path: Location, *, progress: Progress = silent) -> Verified:
    """Read a whole store or model, and check it against its checksums.

    Parameters
    ----------
    path : str or path-like
        The folder of a store or a model.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Verified
        Its fields are `kind` ("store" or "model"), `n_groups` (the Zarr groups checked) and `bytes`
        (the size on disk).

    Raises
    ------
    BigsubError
        If anything is missing or damaged. The message names it.

    Examples
    --------
    >>> import bigsub
    >>> from sklearn.datasets import load_digits
    >>> bigsub.IncrementalPCA(10).fit(load_digits().images).save("model")
    >>> bigsub.verify("model").kind
    'model'
    """
    folder = resolve(path)
    kind = required_kind(folder)
    verify_records(folder)
    if kind == "store":
        dependents(folder)
    _check_forgetting(folder, kind)
    keys, problems = sorted(_keys(folder, kind)), {}
    for done, key in enumerate(keys):
        progress("verify", done, len(keys))
        try:
            Group(folder, key).verify()
        except DamagedError as error:
            problems[key] = str(error)
    progress("verify", len(keys), len(keys))
    # A writer may have retired some of them meanwhile.
    if problems and (damaged := sorted(problems.keys() & _keys(folder, kind))):
        raise DamagedError("\n".join(problems[key] for key in damaged))
    return Verified(kind, len(keys), folder.size())


def _check_forgetting(folder: Place, kind: str) -> None:
    """What a killed writer has condemned may hold a forgotten person, and is safe to delete."""
    if folder.is_writable():
        store_log(folder).head_for_writing() if kind == "store" else Model(folder, writing=True)
    if (folder / "forgetting").list():
        note(f"A `bigsub forget` on {folder} has not finished. Run it again.")


def _keys(folder: Place, kind: str) -> set[str]:
    if kind == "store":
        store = store_log(folder).head().manifest
        return store.keys() if store else set()
    model = Model(folder).manifest
    return {f"objects/{name}" for name in model.objects()} if model else set()


def _preparation(stored: ImageFormat) -> dict[str, Any]:
    detector = stored.picture.detector
    return {"features": stored.features, "detector": detector.path if detector else None}


def _people(rows: Dataset) -> dict[str, int]:
    counts = Counter(rows.labels().tolist())
    return {label: counts[label] for label in sorted(counts, key=natural)}


def _store_info(folder: Place, version: int | None, people: bool) -> StoreInfo:
    store = open_store(folder, version=version)
    stored = store.rows.format
    history = [
        {
            "version": c.version,
            "time": c.time,
            "added": len(c.added),
            "relabelled": len(c.relabelled),
            "forgotten": len(c.removed),
            "set_aside": len(c.set_aside),
        }
        for c in store.history
    ]
    manifest = store_log(folder).head().manifest
    aside = IdSet.union(part.ids for part in (manifest.parts if manifest else ()) if part.aside)
    return StoreInfo(
        kind="store",
        version=store.version,
        n_images=len(store),
        image_shape=stored.shape,
        n_labels=store.n_labels,
        dtype=stored.dtype,
        resize=stored.picture.resize,
        equalize=stored.picture.equalize,
        aligned=stored.picture.aligned,
        **_preparation(stored),
        people=_people(store.rows) if people else None,
        set_aside={c.version: len(c.added & aside) for c in store.history if c.added & aside},
        n_parts=len(store.rows.parts),
        bytes=folder.size(),
        history=history,
    )


def _model_info(folder: Place, number: int | None, people: bool) -> ModelInfo:
    model = Model(folder)
    manifest = model.manifest
    if manifest is None:
        raise InputError(f"There is no model at {folder}. Make one with `bigsub fit`.")
    version = model.published if number is None else model.version(number)
    snapshot = version.snapshot if version else manifest.head
    ahead = manifest.head.state not in (None, *(kept.snapshot.state for kept in manifest.versions))
    return ModelInfo(
        kind="model",
        version=version.number if version else None,
        method=snapshot.method,
        n_components=version.summary["n_components"] if version else None,
        n_samples=snapshot.n_samples,
        image_shape=snapshot.format.shape,
        **_preparation(snapshot.format),
        people=_people(Published.of(model, number).gallery_data(None).rows) if people else None,
        metric=(version.threshold or version).metric if version else None,
        settings=snapshot.settings,
        data=snapshot.pin.path if snapshot.pin else None,
        summary=version.summary if version else {},
        checkpoint_samples=manifest.head.n_samples if ahead else None,
        bytes=folder.size(),
        history=[
            {
                "version": kept.number,
                "time": kept.time,
                "n_samples": kept.snapshot.n_samples,
                **kept.metrics,
                "threshold": kept.threshold.distance if kept.threshold else None,
                "published": kept.number == manifest.published,
            }
            for kept in manifest.versions
        ],
    )
