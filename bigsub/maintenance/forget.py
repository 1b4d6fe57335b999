"""`bigsub forget`."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce
from operator import or_

from bigsub.errors import InputError, UnfinishedError
from bigsub.execution.compute import Compute
from bigsub.ingestion.reading import several
from bigsub.maintenance.choosing import (
    Choice,
    Chosen,
    check_known,
    choose,
    choose_copied,
    parse_time,
    stores_of,
)
from bigsub.maintenance.lineage import Lineage, Problems
from bigsub.maintenance.purging import purge, sweep
from bigsub.messages import Progress, counted, note, silent
from bigsub.output.files import delete_output
from bigsub.storage import editing
from bigsub.storage.dependents import record_dependent
from bigsub.storage.erased import Requests
from bigsub.storage.locations import absolute, place
from bigsub.storage.manifest import manifest_of
from bigsub.storage.place import Location, Place
from bigsub.training.job_file import is_job_file, read_job


@dataclass(frozen=True)
class Forgotten:
    #: In all, of each label, and in each store. An image counts once for each store that held it.
    removed: int
    labels: dict[str, int]
    stores: dict[str, int]
    #: The models of those stores; and once it is done, only those that had to change.
    models: list[str]
    #: Jobs' reports and metrics, which show faces and names.
    deleted: list[str]
    #: Stores, models and job files on record that are no longer where they were.
    missing: list[str]


@dataclass(frozen=True)
class _Erasure:
    """What is to go from one store and from those split from it."""

    choice: Choice
    lineage: Lineage
    chosen: list[Chosen]
    requests: Requests


def forget(
    store: Location,
    *,
    label: str | Sequence[str] = (),
    name: str | Sequence[str] = (),
    before: str | datetime | None = None,
    ingest: int | Sequence[int] = (),
    confirm: Callable[[Forgotten], bool] = lambda _: True,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Forgotten:
    """Permanently erase images from a store, its splits and the models that learnt from them.

    An image is erased if it matches any of `label`, `name`, `before` and `ingest`. The models are
    refitted, and their versions that held the images are deleted. Sources, exports and backups are
    not touched; docs/retraining.md lists what you must delete yourself.

    Parameters
    ----------
    store : str or path-like
        A store, or a job file, which stands for its store and its test store.
    label : str or sequence of str, default=()
        Erase the images with these labels.
    name : str or sequence of str, default=()
        Erase the images with these names in the store, or these file paths.
    before : str or datetime, default=None
        Erase the images that were ingested before a date, such as "2026-03-31", or longer ago than
        an age, such as "90d".
    ingest : int or sequence of int, default=()
        Erase the images that these versions of the store added.
    confirm : callable, optional
        It is called first with a `Forgotten` that lists what would be erased, and must return True
        for the call to continue. By default, nothing is asked.
    compute : Compute, default=None
        Where to refit. By default, it is where the job file says, or else on this machine.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Forgotten
        Its main fields are `removed`, which counts an image once for each store that held it, and
        `models`, the paths of the models that changed. See docs/json.md.

    Raises
    ------
    ValueError
        If a label or a name matches no image, or `confirm` returns False.
    BigsubError
        If a store or a model could not be changed. The others are still changed. Fix the problem
        that the message names, and repeat the call.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> _ = bigsub.ingest("digits.npz", "store")
    >>> _ = bigsub.fit("store", "model", n_components=10)
    >>> bigsub.forget("store", label="7").removed
    179
    >>> bigsub.info("model").n_samples
    1618
    """
    time = None if before is None else parse_time(before)
    choice = Choice(several(label), several(name), time, list(map(int, several(ingest))))
    if not any(vars(choice).values()):
        raise InputError("Say what to forget: `label`, `name`, `before` or `ingest`.")
    roots, problems, erasures = stores_of(store, choice), Problems(), list[_Erasure]()
    if is_job_file(store):
        job = read_job(store)
        compute = compute or job.compute
        record_dependent(roots[0][0], "job", store)
        record_dependent(roots[0][0], "model", job.model)
    for root, wanted in roots:
        if not any(root in erasure.lineage.stores for erasure in erasures):
            erasures.append(_planned(root, wanted, problems))
    found = [chosen for erasure in erasures for chosen in erasure.chosen]
    # With nothing to erase, a model can still hold what was forgotten while it was away.
    earlier = [replace(erasure.lineage, lost=set()) for erasure in erasures]
    try:
        check_known(found)
    except InputError:
        # They may be in what an ingest wrote before it was killed, and never got to list.
        for root, _ in roots:
            editing.sweep(root)
        with suppress(UnfinishedError):
            _purge(earlier, Problems(), compute, progress)
        raise
    result = _foreseen(erasures)
    for chosen in (chosen for chosen in found if chosen.copies):
        copies = counted(len(chosen.copies), "other image")
        note(f"{chosen.folder} keeps {copies} with the same pixels, such as {chosen.copies[0]}.")
    if not result.removed and not any(erasure.requests.are_open() for erasure in erasures):
        return replace(result, models=_purge(earlier, problems, compute, progress), deleted=[])
    if result.removed and not confirm(result):
        raise InputError("Nothing was forgotten, because the erasure was not confirmed.")
    for erasure in erasures:
        erasure.requests.open(choice.wanted)
    lineages = [_erase(erasure, problems) for erasure in erasures]
    purged = _purge(lineages, problems, compute, progress)
    for erasure in erasures:
        erasure.requests.close()
    return replace(result, models=purged)


def _planned(root: Place, choice: Choice, problems: Problems) -> _Erasure:
    requests = Requests(root, manifest_of(root).salt)
    # What an unfinished call has erased already is no mistyped name.
    own = choose(root, choice, begun=requests.among(choice.wanted))
    return _with_splits(own, choice, requests, problems)


def _with_splits(
    own: Chosen,
    choice: Choice,
    requests: Requests,
    problems: Problems,
    done: Collection[Place] = (),
) -> _Erasure:
    lineage, found = Lineage.of(own.folder, problems), [own]
    for split in (split for split in lineage.stores[1:] if split not in done):
        with problems.at(split):
            found.append(choose_copied(split, choice, found))
    return _Erasure(choice, lineage, found, requests)


def _foreseen(erasures: list[_Erasure]) -> Forgotten:
    found = [chosen for erasure in erasures for chosen in erasure.chosen]
    lineages = [erasure.lineage for erasure in erasures]
    stores = {str(chosen.folder): chosen.people.total() for chosen in found}
    outputs = (name for one in lineages for job in one.jobs for name in (job.report, job.metrics))
    return Forgotten(
        removed=sum(stores.values()),
        labels=dict(sum((chosen.people for chosen in found), Counter[str]())),
        stores=stores,
        models=sorted({str(model) for one in lineages for model, _ in one.models}),
        deleted=sorted({absolute(name) for name in outputs if name and place(name).exists()}),
        missing=sorted({path for one in lineages for path in one.missing}),
    )


def _erase(planned: _Erasure, problems: Problems) -> Lineage:
    own = planned.chosen[0]
    tombstones = reduce(or_, (chosen.tombstones for chosen in planned.chosen), own.erased)
    editing.erase(own.folder, own.ids, tombstones)
    done = {own.folder}
    # Whatever began before its store's erasure is on record by then, so look again after each.
    while True:
        erasure = _with_splits(own, planned.choice, planned.requests, problems, done)
        if not (splits := erasure.chosen[1:]):
            break
        for chosen in splits:
            done.add(chosen.folder)
            with problems.at(chosen.folder):
                editing.erase(chosen.folder, chosen.ids, tombstones)
    for folder in erasure.lineage.unborn:
        with problems.at(folder):
            editing.sweep(folder)
    for job in erasure.lineage.jobs:
        for output in filter(None, [job.report, job.metrics]):
            with problems.at(output):
                delete_output(place(output))
    for reader in erasure.lineage.readers:
        with problems.at(reader):
            sweep(reader)
    return erasure.lineage


def _purge(
    lineages: list[Lineage], problems: Problems, compute: Compute | None, progress: Progress
) -> list[str]:
    purged = set()
    for lineage in lineages:
        for model, store in lineage.models:
            with problems.at(model):
                if purge(model, store, lineage.lost, compute or Compute(), progress):
                    purged.add(str(model))
    if problems.by_place:
        causes = (f"{where}: {cause}" for where, cause in problems.by_place.items())
        raise UnfinishedError(
            "The images may still be in these places. Fix each problem, and run this again.\n"
            + "\n".join(causes)
        )
    return sorted(purged)
