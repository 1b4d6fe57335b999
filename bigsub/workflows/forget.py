"""`bigsub forget`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bigsub.errors import InputError
from bigsub.ids import IdSet
from bigsub.notes import counted, note
from bigsub.places import Location
from bigsub.storage import editing
from bigsub.storage.folder import Folder
from bigsub.storage.log import kind_of
from bigsub.workflows.choosing import Choice, check_known, choose_in, parse_time
from bigsub.workflows.job_file import is_job_file, read_job
from bigsub.workflows.reading import several


@dataclass(frozen=True)
class Forgotten:
    #: In all, of each label, and in each store.
    removed: int
    labels: dict[str, int]
    stores: dict[str, int]
    #: A job's reports, which show faces and names.
    deleted: list[str]


def forget(
    store: Location,
    *,
    label: str | Sequence[str] = (),
    name: str | Sequence[str] = (),
    before: str | datetime | None = None,
    ingest: int | Sequence[int] = (),
    confirm: Callable[[Forgotten], bool] = lambda _: True,
) -> Forgotten:
    """Erase images from a store, or from all stores of a job file, and keep them out.

    `confirm` is shown what would go. Models are purged by their next fit.
    """
    time = None if before is None else parse_time(before)
    choice = Choice(several(label), several(name), time, list(map(int, several(ingest))))
    if not any(vars(choice).values()):
        raise InputError("Say what to forget: --label, --name, --before or --ingest.")
    job = read_job(store) if is_job_file(store) else None
    found = choose_in(store, choice)
    try:
        check_known(found)
    except InputError:
        # They may be in what a killed ingest or a killed forget has left.
        for chosen in found:
            editing.erase(chosen.folder, IdSet())
        raise

    stores = {str(chosen.folder): len(chosen.ids) for chosen in found}
    outputs = [job.report, job.metrics] if job and any(stores.values()) else []
    files = [name for name in outputs if name and Path(name).exists()]
    people = sum((chosen.people for chosen in found), Counter[str]())
    result = Forgotten(sum(stores.values()), dict(people), stores, files)
    for chosen in (chosen for chosen in found if chosen.copies):
        copies = counted(len(chosen.copies), "other image")
        note(f"{chosen.folder} keeps {copies} with the same pixels, such as {chosen.copies[0]}.")
    if result.removed and not confirm(result):
        raise InputError("Nothing was forgotten. To go ahead without being asked, give --yes.")
    for file in files:
        Path(file).unlink(missing_ok=True)
    for chosen in found:
        editing.erase(chosen.folder, chosen.ids)
    if job and result.removed and kind_of(model := Folder.at(job.model)):
        model.delete("galleries")
    return result
