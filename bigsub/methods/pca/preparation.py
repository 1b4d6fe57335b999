"""What is done to rows before PCA absorbs them: completing them, and changing their units.

Both need a model of the rows, and so are learnt from a sample. The units need only be about right,
as the finished eigenspace is converted to the exact ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.views import View
from bigsub.errors import InputError
from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb, is_narrow, rescaled
from bigsub.linalg.leftover import draws
from bigsub.linalg.update import EPS64
from bigsub.methods.pca.eigenfaces import Eigenfaces, eigenfaces
from bigsub.methods.pca.summarizer import LEAST_SPARE, ample_spare

SAMPLE_ROWS, SAMPLE_VALUES, BLOCK_VALUES = 4096, 1 << 24, 1 << 20
#: The sample is completed and decomposed so many times, in blocks of so many rows.
ROUNDS, ROUND_ROWS = 3, 512
DRAWS = 8191
#: Units serve while they leave the columns' spreads within this factor of each other.
MOST_UNEVEN = 2


@dataclass(frozen=True)
class Preparation:
    """A row x is absorbed as (x − origin) / units, after `completer` has filled its gaps."""

    origin: np.ndarray | None = None
    units: np.ndarray | None = None
    completer: Eigenfaces | None = None
    #: The rows that there were when it was learnt.
    count: int = 0

    def renewed(
        self, old: Eigenspace, new: Dataset, k: int, standardize: bool, impute: bool
    ) -> Preparation:
        """From the eigenspace of the rows that it has prepared, and a sample of `new` ones."""
        sample = _sample(new, impute=impute)
        filled = _mean_filled(sample, new, self.completer)
        later = replace(self, completer=None, count=old.count + len(new))
        if standardize:
            origin = filled.mean(axis=0, dtype=np.float64).astype(filled.dtype)
            origin = origin if self.origin is None else self.origin
            squares = np.einsum(
                "ij,ij->j", moved := np.subtract(filled, origin, dtype=float), moved
            )
            if not np.isfinite(squares).all():
                raise InputError(
                    "The values are too large to square. Scale them down, and try again."
                )
            if self.units is not None:
                squares += (old.column_scatter + old.weight * old.mean**2) * self.units**2
            units = _units(squares / (old.weight + len(sample)), origin)
            later = replace(later, origin=origin, units=units)
            old = self.converted(old, later)
        # Gaps that were filled from only k components would draw the fit towards those.
        k = max(min(k + ample_spare(k), sample.shape[1] // 4, (old.count + len(sample)) // 4), k)
        has_gaps, recipe = bool(np.isnan(sample).any()), Recipe(k + LEAST_SPARE)
        for _ in range((ROUNDS if has_gaps else 1) * impute):
            space = old
            if later.completer:
                filled = later.imputed(sample, np.arange(len(sample)))
            for start in range(0, len(filled), ROUND_ROWS):
                space = absorb(space, later.in_units(filled[start : start + ROUND_ROWS]), recipe)
            completer = later.faces(space, k, narrow=sample.dtype == np.float32, impute=True)
            if standardize:
                # Any trace of noise in a constant column would be scaled up to a variance of 1.
                components = completer.components * (later._variances(space) > 0)
                completer = replace(completer, components=components)
            later = replace(later, completer=completer)
        return later

    def imputed(self, rows: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """With each row's gaps drawn at random, given its other values. Its id fixes the draw.

        The likeliest values would vary too little, and turn the components away from the gaps.
        """
        if not (model := self.completer) or not (gaps := np.isnan(rows)).any():
            return rows
        rows = rows.astype(np.result_type(rows.dtype, np.float32), copy=False)
        spreads = np.sqrt(model.variances).astype(rows.dtype)
        drawn = _normals(len(spreads))[ids % DRAWS] * spreads @ model.patterns().astype(rows.dtype)
        return np.where(gaps, model.imputed(rows - drawn) + drawn, rows)

    def is_outgrown(self, count: int) -> bool:
        return self.count < SAMPLE_ROWS and count >= 2 * self.count

    def is_uneven(self, space: Eigenspace) -> bool:
        if self.units is None or not (varies := self._variances(space) > 0).any():
            return False
        squares = space.column_scatter[varies]
        return bool(squares.max() > MOST_UNEVEN**2 * squares.min())

    def exact(self, space: Eigenspace) -> Preparation:
        """With the units in which each column of `space` has a variance of 1."""
        if self.units is None or self.origin is None:
            return self
        return replace(self, units=_units(self._variances(space), self.origin))

    def converted(self, space: Eigenspace, other: Preparation) -> Eigenspace:
        """From its own units to those of `other`."""
        if self.units is None or other.units is None:
            return space
        return rescaled(space, self.units / other.units)

    def finished(self, space: Eigenspace) -> Eigenspace:
        """In the exact units, and allowing for the rounding of each row as it was prepared."""
        if self.origin is None:
            return space
        space = self.converted(space, self.exact(space))
        size = np.sqrt(space.column_scatter.sum() + space.weight * space.mean @ space.mean)
        return replace(space, blur=space.blur + float(2 * np.finfo(self.origin.dtype).eps * size))

    def in_double(self) -> Preparation:
        return self if self.origin is None else replace(self, origin=self.origin.astype(float))

    def faces(self, space: Eigenspace, k: int, *, narrow: bool, impute: bool) -> Eigenfaces:
        """The model for the rows as they were given, from their eigenspace in these units."""
        faces = eigenfaces(space, k + impute, whiten=False, narrow=narrow)
        faces = replace(faces, noise=0.0).truncated(k) if impute else faces
        if self.units is None or self.origin is None:
            return faces
        components = (faces.components / self.units).astype(faces.components.dtype)
        mean = self.origin + faces.mean * self.units
        return replace(faces, components=components, mean=mean, scale=self.units)

    def in_units(self, rows: np.ndarray) -> np.ndarray:
        if self.units is None or self.origin is None:
            return rows
        dtype = np.result_type(rows.dtype, self.origin.dtype)
        rows = np.subtract(rows, self.origin, dtype=dtype)
        rows /= self.units.astype(dtype)
        return rows

    def applied(self, data: Dataset) -> Dataset:
        dtype = np.dtype(data.format.dtype)
        if self.origin is None and dtype.kind != "f":
            return data
        dtype = np.result_type(
            _float_type(data), np.float32 if self.origin is None else self.origin
        )
        return Prepared(data, replace(data.format, dtype=dtype.name), data.ids, self)

    def _variances(self, space: Eigenspace) -> np.ndarray:
        """In the rows' own units. Those that are only rounding are 0."""
        assert self.units is not None and self.origin is not None
        variances = space.column_scatter / (space.weight or 1)
        variances = np.where(variances > (8 * space.grain * space.mean) ** 2, variances, 0)
        variances *= self.units**2
        return np.where(variances > (8 * EPS64 * self.origin.astype(float)) ** 2, variances, 0)


@dataclass(frozen=True)
class Prepared(View):
    preparation: Preparation

    @property
    def slab_bytes(self) -> int:
        return self.inner.slab_bytes + 40 * max(BLOCK_VALUES, 16 * self.format.n_features)

    def slabs(self) -> Iterator[np.ndarray]:
        height = max(BLOCK_VALUES // self.format.n_features, 16)
        for ids, block in zip(
            self.ids.pieces(height), self.inner.unchecked_blocks(height), strict=True
        ):
            rows = self.preparation.in_units(self.preparation.imputed(block, ids.array()))
            yield rows.astype(self.format.dtype, copy=False)


@lru_cache(1)
def _normals(count: int) -> np.ndarray:
    return draws(3).standard_normal((DRAWS, count), np.float32)


def _units(variances: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """A constant column keeps its own."""
    spreads = np.sqrt(variances)
    return np.where(spreads > 8 * EPS64 * np.abs(origin, dtype=float), spreads, 1.0)


def _float_type(data: Dataset) -> type:
    return np.float32 if is_narrow(np.dtype(data.format.dtype)) else np.float64


def _sample(data: Dataset, *, impute: bool) -> np.ndarray:
    some = data.sampled(min(SAMPLE_ROWS, max(SAMPLE_VALUES // data.format.n_features, 256)))
    rows: np.ndarray = next(some.unchecked_blocks(len(some))) if impute else some.read()
    rows = rows.astype(_float_type(data))
    # The fit itself will name the row.
    rows[np.isinf(rows)] = np.nan
    return rows


def _mean_filled(sample: np.ndarray, data: Dataset, earlier: Eigenfaces | None) -> np.ndarray:
    if not (gaps := np.isnan(sample)).any():
        return sample
    # A column that the sample lacks is looked for in all the rows.
    blocks = data.unchecked_blocks(ROUND_ROWS) if gaps.all(axis=0).any() else [sample]
    sums, counts = np.zeros((2, sample.shape[1]))
    for block in blocks:
        sums += block.sum(axis=0, where=(known := np.isfinite(block)), dtype=np.float64)
        counts += known.sum(axis=0)
    means = np.where(counts > 0, sums / counts.clip(1), earlier.mean if earlier else 0)
    return np.where(gaps, means.astype(sample.dtype), sample)
