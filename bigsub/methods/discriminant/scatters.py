"""From the sets' means and the scatter within them to discriminants."""

from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.errors import TooLittleError
from bigsub.execution.budget import Needs
from bigsub.execution.runner import Joining, Runner
from bigsub.linalg.axes import largest_entry_signs
from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb, decomposed, merge
from bigsub.linalg.stack import grouped, reblock
from bigsub.methods.discriminant.model import Discriminants
from bigsub.methods.discriminant.partitions import NO_SLOT, Means
from bigsub.methods.discriminant.sets import Sets
from bigsub.methods.discriminant.settings import IcdcaSettings
from bigsub.methods.discriminant.solvers import Span, separations, shift_for, shrinkage
from bigsub.methods.discriminant.state import ABSENT, SetState
from bigsub.methods.discriminant.units import are_pictures, own_units, pixel_units, rescaled
from bigsub.methods.method import FitContext
from bigsub.methods.pca.sizing import BLOCK_ROWS, cut_fastest, fold_needs
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.text import UNLABELLED

#: All cannot-links together weigh as much as this share of all other pairs of rows ...
CANNOT_SHARE = 0.5
#: ... but one of them no more than this many average sets.
MOST_CANNOT_WEIGHT = 4
#: A hundred such features have a fifth of the whitened length of what lies outside.
OUTSIDE_WEIGHT = 0.02


@dataclass(frozen=True)
class Scatters:
    """Sw, Sb and the sets' means about `mean`, in `units` and then in the coordinates of `span`."""

    units: np.ndarray
    is_table: bool

    span: Span
    within: np.ndarray
    between: np.ndarray
    shift: float
    mean: np.ndarray
    centres: np.ndarray
    #: Each row's set, counted from 0 among those that hold something; -1 for any other row.
    sets: np.ndarray


def discriminants(
    settings: IcdcaSettings, state: SetState, fit: FitContext, start: float
) -> Discriminants:
    """`start` is a trace ratio from which the solver may begin."""
    found = scatters(settings, state, fit)
    present = np.flatnonzero((found.sets >= 0) & (state.digests != ABSENT))
    within = found.within + found.shift * np.eye(len(found.within))
    problem = found.between, within, len(found.centres), len(present)
    whitens = settings.whitens(is_table=found.is_table, has_links=state.supervision.has_links)
    rows, ratio = settings.solve_whitened(*problem) if whitens else settings.solve(*problem, start)
    looks_outside = bool(fit.data.format.descriptor and whitens and found.shift)
    rows = rows[: len(found.centres) - 1] if looks_outside else rows
    ratios = separations(rows, found.between, within)
    components = found.span.expand(rows) / found.units
    if (lacking := min(settings.count(len(found.centres)), state.width) - len(rows)) > 0:
        # Data of low rank still gives as many features as were asked for. These are always 0.
        rows, components = (np.pad(some, ((0, lacking), (0, 0))) for some in (rows, components))
        ratios = np.pad(ratios, (0, lacking))
        if looks_outside:
            components[-lacking:] = _outside(found, lacking, len(present))
    signs = largest_entry_signs(components)[:, None]

    # A set goes by the first of its rows, and by the first of its labels.
    said, order = state.supervision, np.flatnonzero(found.sets >= 0)[::-1]
    first_rows = np.empty(len(found.centres), np.int64)
    first_rows[found.sets[order]] = said.ids.array()[order]
    labels, texts = np.full(len(first_rows), UNLABELLED, object), said.classes[said.labels[order]]
    labels[found.sets[order[texts != UNLABELLED]]] = texts[texts != UNLABELLED]
    dtype = state.within.basis.dtype
    return Discriminants(
        components=(components * signs).astype(dtype),
        mean=found.mean,
        trace_ratio=ratio,
        separations=ratios,
        shift=found.shift,
        centres=(found.centres @ (rows * signs).T).astype(dtype),
        labels=labels,
        first_rows=first_rows,
        n_used=len(present),
        scale=None if (found.units == 1).all() else found.units,
        prefers_angles=settings.units == "auto" and not found.is_table,
    )


def _outside(found: Scatters, count: int, n_rows: int) -> np.ndarray:
    """Random directions in which no training face varies.

    A few people span so little that a stranger's shadow in it can point anywhere. These features
    measure how much of a face lies outside, which the cosine then counts against it.
    """
    rows = np.random.default_rng(0).standard_normal((count, len(found.mean)))
    rows -= found.span.expand(found.span.project(rows))
    return rows * (OUTSIDE_WEIGHT * np.sqrt(n_rows / found.shift) / found.units)


def scatters(settings: IcdcaSettings, state: SetState, fit: FitContext) -> Scatters:
    slots, sets, slot_sets = _live_sets(state)
    weights = state.weights[slots]
    set_weights = np.bincount(slot_sets, weights)
    if len(set_weights) < 2:
        raise TooLittleError(
            f"Discriminants need two classes or more, and the data has {len(set_weights)} class"
            f"{'es' * (not len(set_weights))}. Give labels or must-links."
        )
    mean = state.totals.sum(axis=0) / weights.sum()
    rows = ImageFormat((state.width,), "float64")
    means = Means(
        rows,
        IdSet.of(slots),
        state.pages,
        state.layout,
        fit.objects,
        mean,
        np.ones(len(state.weights)),
        state.units,
    )
    within = _with_joins(state.summarizer(settings).recipe, state.within, means, slot_sets, weights)
    is_table = settings.units == "own" or (
        settings.units == "auto" and not are_pictures(within.basis, within.column_scatter)
    )
    units = _units(settings, within, replace(means, units=None), state, is_table=is_table)
    means = replace(means, units=None if (units == 1).all() else units)
    if (factors := state.column_units / units).min() != 1 or factors.max() != 1:
        within = rescaled(within, factors)

    parted = sets[state.supervision.pairs(must=False)]
    parted = np.unique(np.sort(parted[(parted >= 0).all(axis=1)]), axis=0)
    pull = weights.sum() * min(
        CANNOT_SHARE / 2 / max(len(parted), 1), MOST_CANNOT_WEIGHT / len(set_weights)
    )
    importance = np.zeros(len(state.weights))
    importance[slots] = (
        weights + pull * np.bincount(parted.ravel(), None, len(set_weights))[slot_sets]
    )
    apart = _between_rows(settings, replace(means, scale=np.sqrt(importance)), within, fit.runner)
    span = Span.of(np.vstack([within.basis, apart], dtype=np.float64))
    if not len(span.mix):
        raise TooLittleError("All rows are the same, so no direction tells their classes apart.")

    centres = grouped(_projected(span, means, fit.runner), slot_sets, weights, len(set_weights))
    centres /= set_weights[:, None]
    gaps = centres[parted[:, 0]] - centres[parted[:, 1]]
    between = (centres.T * set_weights) @ centres + pull * gaps.T @ gaps
    kept = span.coordinates[: len(within.basis)]
    trace = float(within.column_scatter.sum())
    least = settings.least_shift(
        within, len(set_weights), is_table=is_table, has_links=state.supervision.has_links
    )
    if is_table and trace > 1e-12 * np.trace(between):
        freedom = float(weights.sum()) - len(set_weights)
        shift = shrinkage(kept.T @ kept, trace, int(np.isfinite(units).sum()), max(freedom, 1))
    else:
        shift = shift_for(kept.T @ kept, between, trace, state.width, len(kept))
    shift = max(shift, least)
    return Scatters(units, is_table, span, kept.T @ kept, between, shift, mean, centres, sets)


def _units(
    settings: IcdcaSettings, within: Eigenspace, means: Means, state: SetState, *, is_table: bool
) -> np.ndarray:
    """Those in which the problem is solved. `within` is in the state's own."""
    scatter = within.column_scatter * state.column_units**2
    if not is_table:
        is_shared = settings.units == "shared"
        return np.ones(state.width) if is_shared else pixel_units(scatter, len(within.basis))
    weighted, weight = replace(means, scale=np.sqrt(state.weights)), state.weights.sum()
    between = sum(np.square(slab).sum(axis=0) for slab in weighted.slabs())
    return own_units(scatter / weight, between / weight, means.origin**2)


def _live_sets(state: SetState) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slots that hold something, each row's set, and each of those slots' set."""
    sets, held = state.supervision.sets(), state.slots != NO_SLOT
    of_slot = np.zeros(len(state.weights), np.int64)
    of_slot[state.slots[held]] = sets[held]
    slots = np.flatnonzero(state.weights)
    live, slot_sets = np.unique(of_slot[slots], return_inverse=True)
    return slots, np.where(np.isin(sets, live), np.searchsorted(live, sets), -1), slot_sets


def _with_joins(
    recipe: Recipe, within: Eigenspace, means: Means, sets: np.ndarray, weights: np.ndarray
) -> Eigenspace:
    """The scatter within sets is that within slots, plus that between the slots of each set."""
    shared = np.bincount(sets)[sets] > 1
    if not shared.any():
        return within
    width, weights = means.format.n_features, weights[shared]
    distinct, places = np.unique(sets[shared], return_inverse=True)
    joined = Sets.empty(len(distinct), width)
    blocks = means.select(IdSet.of(means.ids.array()[shared])).blocks(BLOCK_ROWS)
    parts = (slice(start, start + BLOCK_ROWS) for start in range(0, len(places), BLOCK_ROWS))
    rows = (joined.add(b, places[p], weights[p]) for b, p in zip(blocks, parts, strict=True))
    joins = reduce(
        partial(absorb, recipe=recipe), reblock(rows, BLOCK_ROWS), Eigenspace.empty(width)
    )
    return merge(within, joins, recipe)


def _between_rows(
    settings: IcdcaSettings, means: Means, within: Eigenspace, runner: Runner
) -> np.ndarray:
    """Rows that span the leading directions of Sb."""
    width = means.format.n_features
    summarizer = settings.between_summarizer(width)
    if len(means) <= min(summarizer.recipe.keep, width // 2):
        return means.read()
    means = replace(means, format=replace(means.format, dtype=within.basis.dtype.name))
    runs, empty = cut_fastest(summarizer, means, 0, runner.budget), Eigenspace.empty(width)
    task, needs = partial(summarizer.summarize, empty, runs), fold_needs(summarizer, means, 0, runs)
    joining = Joining(runs.joined, summarizer.merged)
    summaries = runner.over_runs("means", task, means, runs.run_rows, needs, joining)
    whole = reduce(summarizer.merged, (summary for _, summary in summaries))
    return decomposed(whole.settled(summarizer.recipe)).basis[: summarizer.recipe.keep]


def _projected(span: Span, means: Means, runner: Runner) -> np.ndarray:
    rows = max((1 << 21) // means.format.n_features, BLOCK_ROWS)
    results = 8 * len(span.mix) * len(means)
    needs = Needs(3 * results + span.rows.nbytes, span.rows.nbytes + (64 << 20))
    runs = runner.over_runs("solve", partial(_project_run, span), means, rows, needs)
    return np.concatenate([coordinates for _, coordinates in runs])


def _project_run(span: Span, means: Dataset) -> np.ndarray:
    return np.concatenate([span.project(slab) for slab in means.slabs()])
