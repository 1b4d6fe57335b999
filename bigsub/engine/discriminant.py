"""Learning the scatters of Fisherfaces and ICDCA, one shelf of sets to a task."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from bigsub.engine.budget import Needs
from bigsub.engine.job import Job
from bigsub.engine.plan import fold_needs, plan_fold
from bigsub.engine.set_state import ABSENT, SetState
from bigsub.engine.solving import finish
from bigsub.ids import IdSet
from bigsub.methods.discriminant import IcdcaSettings
from bigsub.methods.shelves import NO_SLOT, Delivery, Page, Shelved, assign, shelve
from bigsub.methods.supervision import NO_SET
from bigsub.storage.model import Objects
from bigsub.subspace.eigenspace import Eigenspace, Recipe, is_narrow, merge
from bigsub.subspace.units import are_pictures, rescaled, working_units

__all__ = ["detached", "finish", "learn", "without"]

#: The means of 8-bit and float32 rows are kept as float32 once they are this many values.
MOST_DOUBLE_VALUES = 1 << 23
#: A weight never decays to zero, so that a set's mean stays defined.
LEAST_WEIGHT = 1e-30
PILOT_ROWS, PILOT_VALUES, LEAST_EVIDENCE_ROWS = 1024, 1 << 21, 16


def learn(settings: IcdcaSettings, state: SetState | None, job: Job) -> Iterator[SetState]:
    state = state or SetState.empty(job.data.format.n_features, takes_links=settings.takes_links)
    told = state.supervision.told(job.data.ids, job.data.labels(), job.links)
    sets = told.sets(partial(_name, job))
    # An interrupted catch-up ends as it was planned, whatever has been added since.
    for state in _absorb_pending(settings, state, job):  # noqa: B020
        yield state
    if told is state.supervision and not ((state.slots == NO_SLOT) & (sets != NO_SET)).any():
        return
    state = _aged(settings, state, len(told.ids) - len(state.ids)).supervised(told)
    state = _cleared(settings, state, _split_slots(state.slots, sets), job)
    state = _in_working_units(
        settings, state.with_slots(assign(state.slots, sets, state.layout)), job
    )
    yield state
    yield from _absorb_pending(settings, state, job)


def without(settings: IcdcaSettings, state: SetState, gone: IdSet, job: Job) -> SetState:
    slots = state.slots[state.ids.positions(state.ids & gone).array()]
    # A row's age, and so its weight, depends on all rows that follow it.
    state = _cleared(settings, state, state.slots if settings.half_life else slots, job)
    return state.supervised(state.supervision.without(gone))


def detached(settings: IcdcaSettings, state: SetState, objects: Objects) -> SetState:
    pages = (Page(page.read(objects, state.width)) if page.stored else page for page in state.pages)
    return replace(state, pages=tuple(pages), summaries=(None,) * len(state.summaries))


def _name(job: Job, row: int) -> str:
    return job.data.select(IdSet.span(row, row + 1)).names()[0] if job.objects else f"row {row}"


def _decay(settings: IcdcaSettings, age: np.ndarray | int) -> np.ndarray:
    return Recipe(0, half_life=settings.half_life).decay(age).clip(LEAST_WEIGHT)


def _aged(settings: IcdcaSettings, state: SetState, rows: int) -> SetState:
    factor = float(_decay(settings, rows))
    weights = np.where(state.weights > 0, (state.weights * factor).clip(LEAST_WEIGHT), 0)
    within = state.within.scaled(factor)
    return replace(state, weights=weights, totals=state.totals * factor, within=within)


def _in_working_units(settings: IcdcaSettings, state: SetState, job: Job) -> SetState:
    """Sw is cut and rounded as it grows. No column may be lost in that because of its unit."""
    stored, old = job.data.format, state.column_units
    if settings.units == "shared" or stored.dtype == "uint8" or len(stored.shape) > 1:
        return state
    rows = min(PILOT_ROWS, max(PILOT_VALUES // state.width, 16))
    pending = IdSet.of(state.ids.array()[state.pending])
    scatter, count = state.within.column_scatter * old**2, state.within.weight
    evidence = state.within.basis, state.within.column_scatter
    if len(pending) > 1:
        pilot = job.data.select(pending).sampled(rows).read()
        pilot = np.subtract(pilot, pilot[0], dtype=np.float64)
        squares = np.square(pilot := pilot - pilot.mean(axis=0)).sum(axis=0)
        evidence = (pilot, squares) if len(pilot) > count else evidence
        scatter, count = scatter + squares * len(pending) / len(pilot), count + len(pending)
    if count >= LEAST_EVIDENCE_ROWS:
        state = replace(state, is_table=settings.units == "own" or not are_pictures(*evidence))
    if np.array_equal(units := working_units(scatter / (count or 1), old), old):
        return state

    def converted(name: str | None) -> str | None:
        if not (name and (objects := job.objects)):
            return None
        return objects.write(rescaled(objects.read(name, Eigenspace), old / units))

    summaries = tuple(map(converted, state.summaries))
    within = rescaled(state.within, old / units)
    return replace(
        state, units=units if (units != 1).any() else None, within=within, summaries=summaries
    )


def _split_slots(slots: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """The slots whose rows are no longer in one set, after a label or a link has changed."""
    slots, sets = slots[slots != NO_SLOT], sets[slots != NO_SLOT]
    of_slot = np.empty(slots.max(initial=0) + 1, np.int64)
    of_slot[slots] = sets
    return slots[(of_slot[slots] != sets) | (sets == NO_SET)]


def _cleared(settings: IcdcaSettings, state: SetState, slots: np.ndarray, job: Job) -> SetState:
    """Without the shelves of these slots, whose rows will then be read again."""
    layout, objects = state.layout, job.objects
    doomed = np.isin(np.arange(len(state.totals)), slots[slots != NO_SLOT] // layout.shelf)
    if not doomed.any():
        return state
    absorbed = state.weights.reshape(len(doomed), -1).any(axis=1)
    if any(name is None for name in np.array(state.summaries)[absorbed & ~doomed]):
        doomed[:] = True
    summaries = tuple(None if d else name for d, name in zip(doomed, state.summaries, strict=True))
    spaces = (objects.read(name, Eigenspace) for name in summaries if name and objects)
    recipe = state.folding(settings).recipe
    freed = (state.slots != NO_SLOT) & doomed[state.slots // layout.shelf]
    pages = np.flatnonzero(np.repeat(doomed, layout.shelf // layout.page)).tolist()
    return replace(
        state.with_pages(dict.fromkeys(pages, Page())),
        slots=np.where(freed, NO_SLOT, state.slots),
        pending=state.pending & ~freed,
        digests=np.where(freed, ABSENT, state.digests),
        weights=state.weights * np.repeat(~doomed, layout.shelf),
        totals=state.totals * ~doomed[:, None],
        summaries=summaries,
        within=reduce(partial(merge, recipe=recipe), spaces, Eigenspace.empty(state.width)),
    )


def _absorb_pending(settings: IcdcaSettings, state: SetState, job: Job) -> Iterator[SetState]:
    pending = np.flatnonzero(state.pending)
    if not len(pending):
        return
    layout, ids, folding = state.layout, state.ids.array(), state.folding(settings)
    pending = pending[np.argsort(state.slots[pending] // layout.shelf, kind="stable")]
    shelves = np.split(pending, np.flatnonzero(np.diff(state.slots[pending] // layout.shelf)) + 1)
    weights = _decay(settings, len(ids) - 1 - np.arange(len(ids)))

    def delivery(start: SetState, rows: np.ndarray) -> Delivery:
        data, slots = job.data.select(IdSet.of(ids[rows])), start.slots[rows]
        return Delivery(data, data.format, data.ids, slots, weights[rows], start.pages_of(slots))

    # Planned for all rows in slots, so that a restart plans the same.
    like = job.data.select(job.data.ids.first(int(np.sum(state.slots != NO_SLOT))))
    block = plan_fold(folding, like, 0, job.runner.budget).block_rows
    n_slots = len(np.unique(state.slots))
    fold, means = fold_needs(folding, like, 0, block), 8 * min(layout.shelf, n_slots) * state.width
    needs = Needs(
        fold.coordinator + 64 * len(ids), fold.task + 3 * means + 32 * block * state.width
    )
    large = n_slots * state.width > MOST_DOUBLE_VALUES
    page_type = np.float32 if large and is_narrow(np.dtype(like.format.dtype)) else np.float64
    task = partial(shelve, folding, block, job.objects, page_type, state.units)
    results = job.runner.map(task, map(partial(delivery, state), shelves), needs)
    done = 0
    job.progress("fit", done, len(pending))
    for rows, shelved in zip(shelves, results, strict=True):
        state = _with_shelf(settings, state, rows, weights[rows], shelved, job.objects)
        done += len(rows)
        job.rows_read += len(rows)
        job.progress("fit", done, len(pending))
        yield state


def _with_shelf(
    settings: IcdcaSettings,
    state: SetState,
    rows: np.ndarray,
    weights: np.ndarray,
    shelved: Shelved,
    objects: Objects | None,
) -> SetState:
    shelf = int(state.slots[rows[0]]) // state.layout.shelf
    recipe = state.folding(settings).recipe
    pages = {number: Page(means) for number, means in shelved.pages.items()}
    pending, digests, totals = state.pending.copy(), state.digests.copy(), state.totals.copy()
    pending[rows], digests[rows] = False, shelved.digests
    totals[shelf] += shelved.total
    summaries = list(state.summaries)
    if objects:
        pages = {number: Page(stored=objects.write(page)) for number, page in pages.items()}
        is_new = not state.weights.reshape(len(totals), -1)[shelf].any()
        if name := summaries[shelf]:
            older = objects.read(name, Eigenspace)
            summaries[shelf] = objects.write(merge(older, shelved.within, recipe))
        elif is_new and not settings.half_life:
            summaries[shelf] = objects.write(shelved.within)
    return replace(
        state.with_pages(pages),
        pending=pending,
        digests=digests,
        weights=state.weights + np.bincount(state.slots[rows], weights, len(state.weights)),
        totals=totals,
        summaries=tuple(summaries),
        within=merge(state.within, shelved.within, recipe),
    )
