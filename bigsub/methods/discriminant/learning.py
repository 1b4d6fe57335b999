"""Learning the scatters of Fisherfaces and ICDCA, one partition of sets to a task."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from bigsub.execution.budget import Needs
from bigsub.linalg.eigenspace import Eigenspace, Recipe, is_narrow, merge
from bigsub.methods.discriminant.partitions import (
    NO_SLOT,
    Page,
    PartitionRows,
    PartitionUpdate,
    absorb_partition,
    assign,
)
from bigsub.methods.discriminant.settings import IcdcaSettings
from bigsub.methods.discriminant.state import ABSENT, SetState
from bigsub.methods.discriminant.supervision import NO_SET
from bigsub.methods.discriminant.units import are_pictures, rescaled, working_units
from bigsub.methods.method import FitContext
from bigsub.methods.pca.sizing import cut_runs, fold_needs
from bigsub.methods.plan import Plan
from bigsub.storage.ids import IdSet
from bigsub.storage.model import Objects

#: The means of 8-bit and float32 rows are kept as float32 once they are this many values.
MOST_DOUBLE_VALUES = 1 << 23
#: A weight never decays to zero, so that a set's mean stays defined.
LEAST_WEIGHT = 1e-30
PILOT_ROWS, PILOT_VALUES, LEAST_EVIDENCE_ROWS = 1024, 1 << 21, 16


def plan_sets(settings: IcdcaSettings, state: SetState, fit: FitContext) -> Plan[SetState] | None:
    said = state.supervision.updated(fit.data.ids, fit.data.labels(), fit.links)
    sets = said.sets(partial(_name, fit))
    # An interrupted catch-up ends as it was planned, whatever has been added since.
    if state.pending.any():
        return _plan_pending(settings, state, state.column_units, fit)
    if said is state.supervision and not ((state.slots == NO_SLOT) & (sets != NO_SET)).any():
        return None
    state = _aged(settings, state, len(said.ids) - len(state.ids)).supervised(said)
    state = cleared(settings, state, _split_slots(state.slots, sets), fit.objects)
    state = state.with_slots(assign(state.slots, sets, state.layout))
    plan = _plan_pending(settings, _in_working_units(settings, state, fit), state.column_units, fit)
    return replace(plan, is_last=True)


def _name(fit: FitContext, row: int) -> str:
    return fit.data.select(IdSet.span(row, row + 1)).names()[0] if fit.objects else f"row {row}"


def _decay(settings: IcdcaSettings, age: np.ndarray | int) -> np.ndarray:
    return Recipe(0, half_life=settings.half_life).decay(age).clip(LEAST_WEIGHT)


def _aged(settings: IcdcaSettings, state: SetState, rows: int) -> SetState:
    factor = float(_decay(settings, rows))
    weights = np.where(state.weights > 0, (state.weights * factor).clip(LEAST_WEIGHT), 0)
    within = state.within.scaled(factor)
    return replace(state, weights=weights, totals=state.totals * factor, within=within)


def _in_working_units(settings: IcdcaSettings, state: SetState, fit: FitContext) -> SetState:
    """Sw is cut and rounded as it grows. No column may be lost in that because of its unit."""
    stored, old = fit.data.format, state.column_units
    if settings.units == "shared" or stored.dtype == "uint8" or len(stored.shape) > 1:
        return state
    rows = min(PILOT_ROWS, max(PILOT_VALUES // state.width, 16))
    pending = IdSet.of(state.ids.array()[state.pending])
    scatter, count = state.within.column_scatter * old**2, state.within.weight
    evidence = state.within.basis, state.within.column_scatter
    if len(pending) > 1:
        pilot = fit.data.select(pending).sampled(rows).read()
        pilot = np.subtract(pilot, pilot[0], dtype=np.float64)
        squares = np.square(pilot := pilot - pilot.mean(axis=0)).sum(axis=0)
        evidence = (pilot, squares) if len(pilot) > count else evidence
        scatter, count = scatter + squares * len(pending) / len(pilot), count + len(pending)
    if count >= LEAST_EVIDENCE_ROWS:
        state = replace(state, is_table=settings.units == "own" or not are_pictures(*evidence))
    if np.array_equal(units := working_units(scatter / (count or 1), old), old):
        return state

    within = rescaled(state.within, old / units)
    return replace(state, units=units if (units != 1).any() else None, within=within)


def _converted(state: SetState, old_units: np.ndarray, objects: Objects | None) -> SetState:
    if objects is None or ((factors := old_units / state.column_units) == 1).all():
        return state
    spaces = (objects.read(name, Eigenspace) if name else None for name in state.summaries)
    summaries = (objects.write(rescaled(space, factors)) if space else None for space in spaces)
    return replace(state, summaries=tuple(summaries))


def _split_slots(slots: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """The slots whose rows are no longer in one set, after a label or a link has changed."""
    slots, sets = slots[slots != NO_SLOT], sets[slots != NO_SLOT]
    of_slot = np.empty(slots.max(initial=0) + 1, np.int64)
    of_slot[slots] = sets
    return slots[(of_slot[slots] != sets) | (sets == NO_SET)]


def cleared(
    settings: IcdcaSettings, state: SetState, slots: np.ndarray, objects: Objects | None
) -> SetState:
    """Without the partitions of these slots, whose rows will then be read again."""
    layout = state.layout
    doomed = np.isin(np.arange(len(state.totals)), slots[slots != NO_SLOT] // layout.partition)
    if not doomed.any():
        return state
    absorbed = state.weights.reshape(len(doomed), -1).any(axis=1)
    if any(name is None for name in np.array(state.summaries)[absorbed & ~doomed]):
        doomed[:] = True
    summaries = tuple(None if d else name for d, name in zip(doomed, state.summaries, strict=True))
    spaces = (objects.read(name, Eigenspace) for name in summaries if name and objects)
    recipe = state.summarizer(settings).recipe
    freed = (state.slots != NO_SLOT) & doomed[state.slots // layout.partition]
    pages = np.flatnonzero(np.repeat(doomed, layout.partition // layout.page)).tolist()
    return replace(
        state.with_pages(dict.fromkeys(pages, Page())),
        slots=np.where(freed, NO_SLOT, state.slots),
        pending=state.pending & ~freed,
        digests=np.where(freed, ABSENT, state.digests),
        weights=state.weights * np.repeat(~doomed, layout.partition),
        totals=state.totals * ~doomed[:, None],
        summaries=summaries,
        within=reduce(partial(merge, recipe=recipe), spaces, Eigenspace.empty(state.width)),
    )


def _plan_pending(
    settings: IcdcaSettings, state: SetState, old_units: np.ndarray, fit: FitContext
) -> Plan[SetState]:
    """The stored summaries are still in `old_units`: making a plan writes nothing."""
    if not len(pending := np.flatnonzero(state.pending)):
        return Plan(lambda: [_converted(state, old_units, fit.objects)])
    layout, ids, summarizer = state.layout, state.ids.array(), state.summarizer(settings)
    pending = pending[np.argsort(state.slots[pending] // layout.partition, kind="stable")]
    partitions = np.split(
        pending, np.flatnonzero(np.diff(state.slots[pending] // layout.partition)) + 1
    )
    weights = _decay(settings, len(ids) - 1 - np.arange(len(ids)))

    def new_rows(rows: np.ndarray) -> PartitionRows:
        data, slots = fit.data.select(IdSet.of(ids[rows])), state.slots[rows]
        return PartitionRows(
            data, data.format, data.ids, slots, weights[rows], state.pages_of(slots)
        )

    # Planned for all rows in slots, so that a restart plans the same.
    like = fit.data.select(fit.data.ids.first(int(np.sum(state.slots != NO_SLOT))))
    block = (runs := cut_runs(summarizer, like, 0, fit.runner.budget)).block_rows
    n_slots = len(np.unique(state.slots))
    fold = fold_needs(summarizer, like, 0, runs)
    means = 8 * min(layout.partition, n_slots) * state.width
    needs = Needs(
        fold.coordinator + 64 * len(ids), fold.task + 3 * means + 32 * block * state.width
    )
    large = n_slots * state.width > MOST_DOUBLE_VALUES
    page_type = np.float32 if large and is_narrow(np.dtype(like.format.dtype)) else np.float64
    task = partial(absorb_partition, summarizer, block, fit.objects, page_type, state.units)

    def steps() -> Iterator[SetState]:
        yield (later := _converted(state, old_units, fit.objects))
        results, done = fit.runner.map("fit", task, map(new_rows, partitions), needs), 0
        fit.runner.progress("fit", done, len(pending))
        for rows, added in zip(partitions, results, strict=True):
            later = _with_partition(settings, later, rows, weights[rows], added, fit.objects)
            fit.runner.progress("fit", done := done + len(rows), len(pending))
            yield later

    size = summarizer.summary_bytes(like, summarizer.recipe.keep) + 25 * len(ids)
    return Plan(steps, len(pending), len(partitions), needs=needs, checkpoint_bytes=size)


def _with_partition(
    settings: IcdcaSettings,
    state: SetState,
    rows: np.ndarray,
    weights: np.ndarray,
    added: PartitionUpdate,
    objects: Objects | None,
) -> SetState:
    partition = int(state.slots[rows[0]]) // state.layout.partition
    recipe = state.summarizer(settings).recipe
    pages = {number: Page(means) for number, means in added.pages.items()}
    pending, digests, totals = state.pending.copy(), state.digests.copy(), state.totals.copy()
    pending[rows], digests[rows] = False, added.digests
    totals[partition] += added.total
    summaries = list(state.summaries)
    if objects:
        pages = {number: Page(stored=objects.write(page)) for number, page in pages.items()}
        is_new = not state.weights.reshape(len(totals), -1)[partition].any()
        if name := summaries[partition]:
            older = objects.read(name, Eigenspace)
            summaries[partition] = objects.write(merge(older, added.within, recipe))
        elif is_new and not settings.half_life:
            summaries[partition] = objects.write(added.within)
    return replace(
        state.with_pages(pages),
        pending=pending,
        digests=digests,
        weights=state.weights + np.bincount(state.slots[rows], weights, len(state.weights)),
        totals=totals,
        summaries=tuple(summaries),
        within=merge(state.within, added.within, recipe),
    )
