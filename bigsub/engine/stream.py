"""The stream schedule for PCA: the paper's own sequence of blocks, on a cluster.

For each increment, tasks compute Σ2 and Σ3 over tiles of columns, the coordinator solves the small
problems, and tasks apply the rotation to their tiles.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigsub.dataset import Dataset
from bigsub.engine.budget import Budget, Needs
from bigsub.engine.fold import Fold
from bigsub.engine.job import Job
from bigsub.engine.plan import Plan, fold_needs, plan_fold
from bigsub.methods.folding import Folding
from bigsub.subspace.eigenspace import Eigenspace, decomposed, grain_of, is_narrow
from bigsub.subspace.gram import Frame, Increment, absorb_increment
from bigsub.subspace.stack import Rows, Stack
from bigsub.subspace.update import ROUNDING_UNITS, Precision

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


def plan_stream(folding: Folding, new: Dataset, seen: int, budget: Budget) -> Plan:
    block = plan_fold(folding, new, seen, budget).block_rows
    longest = min(INCREMENT_ROWS, INCREMENT_BYTES // new.format.row_bytes)
    return Plan(new.ids, block * max(longest // block, 1), block)


def tile_count(width: int) -> int:
    return min(2 * math.ceil(width / TILE_COLUMNS), MOST_TILES)


def catch_up(fold: Fold, folding: Folding, job: Job) -> Iterator[Fold]:
    while new := job.data.ids - fold.ids:
        plan = fold.plan
        if plan is None or plan.ids - new:
            plan = plan_stream(folding, job.data.select(new), len(fold.ids), job.runner.budget)
        total = len(plan.ids)
        job.progress("fit", 0, total)
        for run in job.data.select(plan.ids).runs(plan.run_rows):
            space = _absorb(decomposed(fold.open), run, plan.block_rows, folding, job)
            plan = replace(plan, ids=plan.ids - run.ids)
            fold = replace(
                fold, ids=fold.ids | run.ids, open=space, plan=plan if plan.ids else None
            )
            job.rows_read += len(run)
            job.progress("fit", total - len(plan.ids), total)
            yield fold


def _absorb(
    space: Eigenspace, run: Dataset, block_rows: int, folding: Folding, job: Job
) -> Eigenspace:
    recipe, width = folding.recipe, run.format.n_features
    needs = fold_needs(folding, run, space.count, block_rows)
    tiled = Needs(
        needs.coordinator + 32 * len(run) ** 2,
        fold_needs(folding, run, space.count, len(run)).task // 2,
    )
    tiles, rank = _tiles(space, recipe.center == "running"), len(space.basis)
    # X is taken about the mean, which is then the zero vector. A fixed mean stays so.
    about_mean = replace(recipe, center="running" if recipe.center == "running" else "none")
    frame = Frame(space.eigenvalues, np.zeros(rank + 1), space.count, space.weight)
    wanted = min(recipe.keep, rank + len(run) - (recipe.center == "running" and not space.count))
    single = is_narrow(np.dtype(run.format.dtype)) and recipe.keep < rank + len(run)

    for precision in (Precision.SINGLE, Precision.DOUBLE)[not single :]:
        if width <= recipe.keep + block_rows or not precision.resolves(space.eigenvalues):
            continue
        sigma2, sigma3 = np.zeros((rank + 1, len(run))), np.zeros((len(run), len(run)))
        for tile2, tile3 in job.runner.map(partial(_products, run, precision.dtype), tiles, tiled):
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
            return _assembled(
                space, step, weights, list(job.runner.map(task, tiles, tiled)), run, folding
            )
    # Few columns, or a spectrum that inner products cannot resolve: the same blocks, in one task.
    in_order = replace(folding, block_rows=block_rows)
    return job.runner.call(partial(in_order.absorb_run, space, block_rows), run, needs)


def _tiles(space: Eigenspace, running: bool) -> list[Tile]:
    width = len(space.mean)
    edges = np.linspace(0, width, tile_count(width) + 1).astype(int).tolist()
    return [
        Tile(
            columns,
            space.basis[:, columns],
            None if running and not space.count else space.mean[columns],
        )
        for columns in map(slice, edges, edges[1:])
    ]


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
    folding: Folding,
) -> Eigenspace:
    basis, origin, sums, squares = (np.hstack(parts) for parts in zip(*tiles, strict=True))
    old, frame = space.scaled(float(folding.recipe.decay(len(run)))), step.frame
    shift = sums / frame.weight * (folding.recipe.center == "running")
    return Eigenspace(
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
