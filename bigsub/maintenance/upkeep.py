"""`bigsub relabel`, `restore`, `rollback` and `clean`."""

from collections.abc import Sequence
from dataclasses import dataclass

from bigsub.data.store import open_store
from bigsub.errors import InputError, check_count
from bigsub.ingestion.reading import several
from bigsub.maintenance.choosing import Choice, check_known, choose_in
from bigsub.recognition.gallery import drop_stale_galleries
from bigsub.storage import editing
from bigsub.storage.dependents import drop_missing_dependents
from bigsub.storage.locations import resolve
from bigsub.storage.log import required_kind
from bigsub.storage.model import Model
from bigsub.storage.place import Location
from bigsub.storage.text import canonical
from bigsub.training.job_file import is_job_file, read_job


@dataclass(frozen=True)
class Changed:
    changed: int
    version: int


@dataclass(frozen=True)
class RolledBack:
    version: int
    previous: int


@dataclass(frozen=True)
class Cleaned:
    kind: str
    freed_bytes: int
    pruned_versions: int


def relabel(
    store: Location, to: str, *, label: str | Sequence[str] = (), name: str | Sequence[str] = ()
) -> Changed:
    """Correct the label of the images that match `label` or `name`.

    The correction applies at once to the gallery of every model version. A model that learns from
    labels takes it in at its next fit.

    Parameters
    ----------
    store : str or path-like
        A store, or a job file, which stands for its store and its test store.
    to : str
        The new label.
    label : str or sequence of str, default=()
        Relabel the images that now have these labels.
    name : str or sequence of str, default=()
        Relabel the images with these names in the store, or these file paths.

    Returns
    -------
    result : Changed
        `changed` counts the images relabelled, and `version` is the store's version afterwards.

    Raises
    ------
    ValueError
        If a label or a name matches no image.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> _ = bigsub.ingest("digits.npz", "store")
    >>> bigsub.relabel("store", "seven", label="7")
    Changed(changed=179, version=2)
    """
    choice = Choice(several(label), several(name))
    if not choice.labels and not choice.names:
        raise InputError("Say which images to relabel: `name` or `label`.")
    check_known(found := choose_in(store, choice))
    changes = [editing.relabel(chosen.folder, chosen.ids, canonical(str(to))) for chosen in found]
    return Changed(sum(len(c.relabelled) for c in changes), open_store(found[0].folder).version)


def restore(store: Location, ingest: int | Sequence[int]) -> Changed:
    """Bring back images that the gate of `run` has set aside.

    The next `run` checks them again, whereas `fit` takes them without a check.

    Parameters
    ----------
    store : str or path-like
        A store, or a job file that names it.
    ingest : int or sequence of int
        The versions of the store that added the images. `run` returns them as `rejected_ingests`.

    Returns
    -------
    result : Changed
        `changed` counts the images restored, and `version` is the store's version afterwards.

    Raises
    ------
    ValueError
        If no image of those ingests is set aside.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from pathlib import Path
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> np.savez("right.npz", images=X[:500], labels=y[:500])
    >>> np.savez("wrong.npz", images=X[500:700], labels=(y[500:700] + 1) % 10)
    >>> _ = Path("job.toml").write_text('''
    ... store = "store"
    ... model = "model"
    ... fit.n_components = 10
    ... ''')
    >>> for source in ("right.npz", "wrong.npz"):
    ...     _ = bigsub.ingest(source, "store")
    ...     result = bigsub.run("job.toml")
    >>> result.status, result.rejected_ingests
    ('gate_failed', [2])
    >>> bigsub.restore("store", 2).changed
    200
    """
    chosen = choose_in(store, Choice(ingests=list(map(int, several(ingest)))))[0]
    if not (change := editing.set_aside(chosen.folder, chosen.ids, aside=False)).added:
        raise InputError(f"No image of that ingest is set aside in {chosen.folder}.")
    return Changed(len(change.added), change.version)


def rollback(model: Location, version: int) -> RolledBack:
    """Publish an earlier version of a model again.

    It stays published until the data changes and the model is fitted again.

    Parameters
    ----------
    model : str or path-like
        The model's folder, or a job file that names it.
    version : int
        The version to publish. `info` lists those that are kept.

    Returns
    -------
    result : RolledBack
        `version` is the version that is now published, and `previous` is the one before the call.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> np.save("digits.npy", load_digits().images)
    >>> _ = bigsub.fit(bigsub.Data("digits.npy", rows=":1000"), "model", n_components=10)
    >>> bigsub.fit("digits.npy", "model").version
    2
    >>> bigsub.rollback("model", 1)
    RolledBack(version=1, previous=2)
    >>> bigsub.load("model").n_samples_seen_
    1000
    """
    opened = Model(read_job(model).model if is_job_file(model) else model, writing=True)
    previous = opened.version().number
    opened.roll_back(version)
    return RolledBack(version, previous)


def clean(path: Location, *, keep: int | None = None) -> Cleaned:
    """Merge a store's small parts, or delete a model's old versions.

    It also deletes the files that killed commands left more than a day ago.

    Parameters
    ----------
    path : str or path-like
        The folder of a store or a model.
    keep : int, default=None
        For a model only: keep this many of the newest versions, and the published one. By default,
        all are kept.

    Returns
    -------
    result : Cleaned
        Its fields are `kind` ("store" or "model"), `freed_bytes` and `pruned_versions` (the number
        of versions deleted).

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> np.save("digits.npy", load_digits().images)
    >>> _ = bigsub.fit(bigsub.Data("digits.npy", rows=":1000"), "model", n_components=10)
    >>> bigsub.fit("digits.npy", "model").version
    2
    >>> bigsub.clean("model", keep=1).pruned_versions
    1
    """
    check_count("keep", keep)
    folder, pruned = resolve(path), 0
    kind, before = required_kind(folder), folder.size()
    if kind == "model":
        drop_stale_galleries(folder)
        pruned = Model(path, writing=True).prune(keep)
    elif keep:
        raise InputError("`keep` is for models. A store's old versions take no room.")
    else:
        editing.compact(folder, fully=True)
        drop_missing_dependents(folder)
    return Cleaned(kind, max(before - folder.size(), 0), pruned)
