"""Taking out of a model all that it has learnt from forgotten images."""

from collections.abc import Callable, Set
from contextlib import suppress
from typing import TypeVar

from bigsub.data.opening import OpenStore
from bigsub.data.store import Store, open_store
from bigsub.errors import ConflictError, InputError, TooLittleError
from bigsub.execution.compute import Compute
from bigsub.messages import Progress, note
from bigsub.recognition.gallery import drop_galleries
from bigsub.storage.model import Model
from bigsub.storage.place import Place
from bigsub.storage.versions import Snapshot
from bigsub.training.request import FitRequest
from bigsub.training.trainer import Trainer, holds_forgotten

Result = TypeVar("Result")

#: A fit that is under way can get in first, but only until its next checkpoint.
ATTEMPTS = 3


def sweep(model: Place) -> None:
    """Delete its galleries, and what any fit has written and not committed."""
    _insistently(lambda: Model(model).drop(lambda _: False))
    drop_galleries(model)


def purge(model: Place, store: Place, lost: Set[str], compute: Compute, progress: Progress) -> bool:
    """Returns whether the model held any of the store's forgotten images.

    What it has fitted by a pin with a `lost` token may hold them too: there is no telling.
    """
    return _insistently(lambda: _purge(model, open_store(store), lost, compute, progress))


def _insistently(write: Callable[[], Result]) -> Result:
    for _ in range(ATTEMPTS - 1):
        with suppress(ConflictError):
            return write()
    return write()


def _purge(
    folder: Place, store: Store, lost: Set[str], compute: Compute, progress: Progress
) -> bool:
    def is_doomed(snapshot: Snapshot) -> bool:
        return holds_forgotten(store, snapshot) or any(pin.token in lost for pin in snapshot.pins)

    model = Model(folder, writing=True)
    head, published = model.head, model.published
    if head is None or not any(map(is_doomed, model.snapshots)):
        return False
    try:
        if published and is_doomed(published.snapshot):
            _start_from(model, published.snapshot, store)
            _refit(folder, store, published.snapshot, compute, progress, publish=True)
        elif is_doomed(head) and published and not _can_be_refitted(head, store):
            model.checkpoint(published.snapshot)
        elif is_doomed(head):
            _check_refittable(head, store)
            _refit(folder, store, head, compute, progress, publish=False)
    except TooLittleError as error:
        note(str(error))
    Model(folder, writing=True).drop(is_doomed)
    return True


def _can_be_refitted(snapshot: Snapshot, store: Store) -> bool:
    is_pinned = snapshot.pin and store.manifest.continues(snapshot.pin)
    return bool(is_pinned and not _is_beyond_repeating(snapshot, store))


def _is_beyond_repeating(snapshot: Snapshot, store: Store) -> bool:
    """What it has inherited from other stores can stay."""
    related = (pin for pin in snapshot.origins if pin.family == store.manifest.family)
    return any(related if snapshot.n_inherited else snapshot.origins)


def _check_refittable(snapshot: Snapshot, store: Store) -> None:
    if _is_beyond_repeating(snapshot, store):
        raise InputError(
            "It was merged, or fitted in Python, in a way that bigsub cannot repeat. Delete it, or "
            "make it again in the same folder."
        )
    if not _can_be_refitted(snapshot, store):
        raise InputError(
            "The store that it was fitted on has been deleted, moved or set back, so it cannot be "
            "refitted. Run `bigsub fit` with that store's new place, or delete the model."
        )


def _start_from(model: Model, published: Snapshot, store: Store) -> None:
    """The head stays if it is on the way to the same rows, as after a killed refit."""
    _check_refittable(published, store)
    head = model.head
    assert head and published.pin
    is_alike = (head.method, head.settings) == (published.method, published.settings)
    is_alike &= (head.n_inherited, head.origins) == (published.n_inherited, published.origins)
    if (
        not (head.pin and is_alike and _can_be_refitted(head, store))
        or head.pin.ids - published.pin.ids
    ):
        model.checkpoint(published)


def _refit(
    folder: Place,
    store: Store,
    held: Snapshot,
    compute: Compute,
    progress: Progress,
    *,
    publish: bool,
) -> None:
    """On the rows that it held and that are left. New rows are for `fit`, or for a job's gate."""
    assert held.pin
    rows = store.rows.select(held.pin.ids & store.rows.ids)
    trainer = Trainer(OpenStore(store, rows), folder, FitRequest())
    with compute.runner(rows, places=[folder], progress=progress) as runner:
        if publish:
            trainer.train(runner)
        else:
            trainer.learn(runner)
            trainer.checkpoint()
