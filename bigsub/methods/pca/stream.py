"""The stream schedule for PCA: the paper's own sequence of blocks, on a cluster.

For each increment, tasks compute Σ2 and Σ3 over tiles of columns, the coordinator solves the small
problems, and tasks apply the rotation to their tiles.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.execution.budget import Needs
from bigsub.linalg.eigenspace import Eigenspace, decomposed, grain_of, is_narrow
from bigsub.linalg.gram import Frame, Increment, absorb_increment
from bigsub.linalg.stack import Rows, Stack
from bigsub.linalg.update import ROUNDING_UNITS, Precision
from bigsub.methods.method import FitContext
from bigsub.methods.pca.fold import Fold
from bigsub.methods.pca.sizing import cut_runs, fold_needs
from bigsub.methods.pca.summarizer import Summarizer
from bigsub.methods.plan import Plan, Runs

INCREMENT_ROWS = 1024
INCREMENT_BYTES = 128 << 20
TILE_COLUMNS = 8192
MOST_TILES = 8


@dataclass(frozen=True)
class Tile:
    columns: slice
    basis: np.ndarray
    origin: np.ndarray | None

    def stack(self, run: Dataset, dtype: type) -> tuple[Stack, np.ndarray]:
        """These columns of [B; X], and the point about which X is taken."""
        rows = np.concatenate([block[:, self.columns].copy() for block in run.blocks(64)])
        origin = rows.mean(axis=0, dtype=np.float64) if self.origin is None else self.origin
        return Stack([Rows(self.basis), Rows(rows, origin)], dtype), origin


def tile_count(width: int) -> int:
    return min(2 * math.ceil(width / TILE_COLUMNS), MOST_TILES)


def plan_stream(fold: Fold, summarizer: Summarizer, fit: FitContext) -> Plan[Fold] | None:
    if not (new := fit.data.ids - fold.ids):
        return None
    runs = Runs.resumed(fold.plan, new) or _cut(summarizer, fit.data.select(new), fold, fit)
    data, rows = fit.data.select(runs.ids), len(runs.ids)

    def steps() -> Iterator[Fold]:
        later, done = fold, 0
        fit.runner.progress("fit", done, rows)
        for run in data.runs(runs.run_rows):
            space = _absorb(decomposed(later.open), run, runs.block_rows, summarizer, fit)
            ids = later.ids | run.ids
            fit.runner.progress("fit", done := done + len(run), rows)
            yield (later := replace(later, ids=ids, open=space, plan=runs.after(ids)))

    # Each tile's task reads the whole run, once for the products and once for the rotation.
    passes, first = 2 * tile_count(data.format.n_features), next(data.runs(runs.run_rows))
    needs = _tiled_needs(summarizer, first, len(fold.ids))
    size = summarizer.summary_bytes(data, summarizer.recipe.keep)
    return Plan(steps, rows, passes * runs.count, "stream", (passes - 1) * rows, needs, size)


def _cut(summarizer: Summarizer, new: Dataset, fold: Fold, fit: FitContext) -> Runs:
    block = cut_runs(summarizer, new, len(fold.ids), fit.runner.budget).block_rows
    longest = min(INCREMENT_ROWS, INCREMENT_BYTES // new.format.row_bytes)
    return Runs(new.ids, block * max(longest // block, 1), block)


def _tiled_needs(summarizer: Summarizer, run: Dataset, seen: int) -> Needs:
    whole = fold_needs(summarizer, run, seen, Runs(run.ids, len(run), len(run)))
    return Needs(whole.coordinator + 32 * len(run) ** 2, whole.task // 2)


def _absorb(
    space: Eigenspace, run: Dataset, block_rows: int, summarizer: Summarizer, fit: FitContext
) -> Eigenspace:
    recipe, width = summarizer.recipe, run.format.n_features
    tiled = _tiled_needs(summarizer, run, space.count)
    tiles, rank = _tiles(space, recipe.center == "running"), len(space.basis)
    # X is taken about the mean, which is then the zero vector. A fixed mean stays so.
    about_mean = replace(recipe, center="running" if recipe.center == "running" else "none")
    frame = Frame(space.eigenvalues, np.zeros(rank + 1), space.count, space.weight)
    wanted = min(recipe.keep, rank + len(run) - (recipe.center == "running" and not space.count))
    single = is_narrow(np.dtype(run.format.dtype)) and recipe.keep < rank + len(run)

    for precision in Precision.ladder(space.eigenvalues, single=single):
        if width <= recipe.keep + block_rows or precision is Precision.QR:
            break
        sigma2, sigma3 = np.zeros((rank + 1, len(run))), np.zeros((len(run), len(run)))
        products = partial(_products, run, precision.dtype)
        for tile2, tile3 in fit.runner.map("products", products, tiles, tiled):
            sigma2[:rank] += tile2
            sigma3 += tile3
        if not np.trace(sigma3) < np.finfo(precision.dtype).max:
            continue
        grain = ROUNDING_UNITS * float(np.finfo(precision.dtype).eps)
        step = absorb_increment(
            frame, sigma2, sigma3, block_rows=block_rows, recipe=about_mean, grain=grain
        )
        if len(step.frame.eigenvalues) == wanted and precision.resolves(step.frame.eigenvalues):
            weights = recipe.decay(np.arange(len(run))[::-1])
            task = partial(
                _rotated, run, precision.dtype, np.delete(step.mix, rank, axis=1), weights
            )
            rotated = list(fit.runner.map("rotate", task, tiles, tiled))
            return _assembled(space, step, weights, rotated, run, summarizer)
    # Few columns, or a spectrum that inner products cannot resolve: the same blocks, in one task.
    runs = Runs(run.ids, len(run), block_rows)
    needs = fold_needs(summarizer, run, space.count, runs)
    return fit.runner.call("fit", partial(summarizer.summarize, space, runs), run, needs).space


def _tiles(space: Eigenspace, running: bool) -> list[Tile]:
    width = len(space.mean)
    edges = np.linspace(0, width, tile_count(width) + 1).astype(int).tolist()
    has_mean = space.count or not running
    slices = map(slice, edges, edges[1:])
    return [Tile(s, space.basis[:, s], space.mean[s] if has_mean else None) for s in slices]


def _products(run: Dataset, dtype: type, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(over="ignore", invalid="ignore"):
        sigma2, sigma3 = tile.stack(run, dtype)[0].inner_products(len(tile.basis))
        return sigma2.astype(dtype), sigma3.astype(dtype)


def _rotated(
    run: Dataset, dtype: type, mix: np.ndarray, weights: np.ndarray, tile: Tile
) -> tuple[np.ndarray, ...]:
    """These columns of the new basis, of the origin, and of the rows' sums and squares about it."""
    stack, origin = tile.stack(run, dtype)
    sums, squares = [], []
    for _, panel in stack.panels():
        rows = panel[len(tile.basis) :]
        sums.append(np.einsum("i,ij->j", weights, rows))
        squares.append(np.einsum("i,ij,ij->j", weights.astype(dtype), rows, rows))
    return stack.combine(mix[:-1], dtype), origin, np.concatenate(sums), np.concatenate(squares)


def _assembled(
    space: Eigenspace,
    step: Increment,
    weights: np.ndarray,
    tiles: list[tuple[np.ndarray, ...]],
    run: Dataset,
    summarizer: Summarizer,
) -> Eigenspace:
    basis, origin, sums, squares = (np.hstack(parts) for parts in zip(*tiles, strict=True))
    old, frame = space.scaled(float(summarizer.recipe.decay(len(run)))), step.frame
    shift = sums / frame.weight * (summarizer.recipe.center == "running")
    return replace(
        old,
        basis=basis,
        eigenvalues=frame.eigenvalues,
        mean=origin + shift,
        column_scatter=old.column_scatter + (squares - frame.weight * shift**2).clip(0),
        count=frame.count,
        weight=frame.weight,
        weight_squares=old.weight_squares + float(weights @ weights),
        dropped=old.dropped + frame.dropped,
        rounding=old.rounding + frame.rounding,
        grain=max(
            old.grain, grain_of(np.dtype(run.format.dtype)), float(np.finfo(basis.dtype).eps)
        ),
    )
