"""`bigsub merge`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

from bigsub.errors import InputError
from bigsub.methods.method import storable
from bigsub.methods.pca.merging import Member, merged
from bigsub.methods.pca.method import Pca
from bigsub.methods.pca.state import PcaState
from bigsub.methods.registry import method_of
from bigsub.storage.dependents import record_learner
from bigsub.storage.manifest import forgetful_store
from bigsub.storage.model import Model
from bigsub.storage.place import Location, Place
from bigsub.storage.versions import Snapshot
from bigsub.training.overlap import pinned_digests, share_images


@dataclass(frozen=True)
class Merged:
    n_models: int
    method: str
    n_components: int
    n_samples: int
    version: int
    summary: dict[str, Any]


def merge(
    models: Sequence[Location],
    out: Location,
    *,
    n_components: int | None = None,
    overwrite: bool = False,
) -> Merged:
    """Join PCA models that were fitted on different images, without reading any image.

    The result is a model of all their images, and its certificate holds against batch PCA of them
    all. `fit` can go on with it on new data.

    Parameters
    ----------
    models : sequence of str or path-like
        The folders of two models or more. Their published versions are used. With a half-life,
        give the oldest images first.
    out : str or path-like
        The folder for the merged model.
    n_components : int, default=None
        The number of components. By default, and at most, it is the smallest among the models.
    overwrite : bool, default=False
        Whether to publish the result as a new version, if `out` is a model already.

    Returns
    -------
    result : Merged
        Its fields are `n_models`, `method`, `n_components`, `n_samples`, `version` and `summary`.

    Raises
    ------
    ValueError
        If a model is not PCA, if two have learnt from the same images, or if their images were
        prepared differently.

    Examples
    --------
    >>> import bigsub
    >>> from sklearn.datasets import load_digits
    >>> images = load_digits().images
    >>> bigsub.IncrementalPCA(10).fit(images[:1000]).save("north")
    >>> bigsub.IncrementalPCA(10).fit(images[1000:]).save("south")
    >>> bigsub.merge(["north", "south"], "both").n_samples
    1797
    """
    opened = list(map(Model, [models] if isinstance(models, str | os.PathLike) else models))
    target = Model(out, writing=True)
    if target.manifest and not overwrite:
        raise InputError(f"{out} is a model already. Give a new folder last, or `overwrite`.")
    if target.head and target.head.pin and target.folder in [model.folder for model in opened]:
        raise InputError(f"{out} could then no longer go on with its own data. Give a new folder.")
    if len(opened) < 2:
        raise InputError("Give two models or more, and then a folder for the result.")
    members = list(map(_member, opened))
    _check_apart(opened, members)
    counted = map(_counted, (member.method for member in members), opened)
    method = replace(min(counted, key=lambda pca: pca.n_components), weights=None)
    # No pass could restore a tolerance, now or in a later fit.
    method = replace(method, tolerance=None, whiten=all(one.method.whiten for one in members))
    if n_components is not None:
        most, method = method.n_components, replace(method, n_components=n_components)
        if n_components > most:
            raise InputError(f"`n_components` can be at most {most}, which all the models have.")
    state, stored = merged(members, method)
    pins = [pin.followed(one.folder) for one in opened for pin in one.version().snapshot.pins]
    record_learner(pins, target.folder)
    snapshot = Snapshot(
        method=method.name,
        settings=storable(method),
        format=stored,
        pin=None,
        n_samples=len(state.ids),
        state=target.objects.write(state),
        estimator=next(filter(None, (one.version().snapshot.estimator for one in opened)), {}),
        origins=tuple(pin.seen_from(target.folder) for pin in pins),
    )
    faces = method.eigenfaces(state, stored)
    target.publish(
        snapshot,
        faces,
        faces.summary(),
        faces.metric(stored),
        is_doomed=partial(_holds_forgotten, target.folder),
    )
    version = target.version()
    sizes = faces.n_components, len(state.ids)
    return Merged(len(opened), method.name, *sizes, version.number, version.summary)


def _counted(method: Pca, model: Model) -> Pca:
    """With a number of components in the place of a share of the variance."""
    found = model.version().summary["n_components"]
    return replace(method, n_components=found) if method.share else method


def _member(model: Model) -> Member:
    snapshot = model.version().snapshot
    if not isinstance(method := method_of(snapshot), Pca):
        raise InputError(f"{model.folder} is a {method.name} model. Only pca models can be merged.")
    assert snapshot.state is not None
    space = method.space(model.objects.read(snapshot.state, PcaState))
    return Member(str(model.folder), method, space, snapshot.headed_format)


def _check_apart(models: list[Model], members: list[Member]) -> None:
    pins = [model.version().snapshot.pins for model in models]
    digests = list(map(pinned_digests, pins, (model.folder for model in models)))
    for one, other in combinations(range(len(models)), 2):
        if (
            members[one].equals(members[other])
            or any(a.overlaps(b) for a in pins[one] for b in pins[other])
            or share_images(digests[one], digests[other])
        ):
            raise InputError(
                f"{models[one].folder} and {models[other].folder} have learnt from the same "
                "images, which would count twice. Leave one out."
            )


def _holds_forgotten(folder: Place, snapshot: Snapshot) -> bool:
    return forgetful_store(snapshot.pins, folder) is not None
