"""From an eigenspace to what users see: orthonormal components, variances and their bound."""

from dataclasses import dataclass, replace

import numpy as np

from bigsub.linalg import lapack
from bigsub.linalg.certificate import ErrorBound, Missed, certify
from bigsub.linalg.eigenspace import Eigenspace, decomposed
from bigsub.linalg.leftover import DRAW_RISK, Leftover
from bigsub.linalg.stack import PANEL_COLUMNS, Rows, Stack
from bigsub.linalg.update import EPS32, ROUNDING_UNITS, Precision


@dataclass(frozen=True)
class Axes:
    components: np.ndarray
    variances: np.ndarray
    bound: ErrorBound


def principal_axes(space: Eigenspace, k: int, unit: float | None = None) -> Axes:
    """The leading `k` components, or as many as stand above the noise of rounding.

    Eigenvalues are divided by `unit`, which by default makes them variances.
    """
    if space.scatter is None:
        eigenvalues, mix, components = _decomposed_again(space, k)
    else:
        # One more gives the last one's gap.
        space = decomposed(replace(space, shield=None), k + 1)
        eigenvalues, mix = space.eigenvalues, space.basis
        components = space.basis[:k] / np.sqrt(eigenvalues[:k, None])

    noise = np.flatnonzero(eigenvalues[: len(components)] <= _noise_floor(space, components))
    rounding = space.rounding + float(eigenvalues[noise].max(initial=0))
    if len(noise):
        components, eigenvalues, mix = (
            np.delete(a, noise, 0) for a in (components, eigenvalues, mix)
        )
    if components.dtype == np.float64:
        _orthonormalise(components)
    else:
        rounding += ROUNDING_UNITS * EPS32 * float(eigenvalues.sum())
    components *= largest_entry_signs(components)[:, None].astype(components.dtype)

    k, unit = len(components), unit or space.degrees_of_freedom
    bound = certify(
        eigenvalues,
        k,
        replace(leftover_of(space, mix), rounding=rounding),
        total=float(space.column_scatter.sum()),
        grain=ROUNDING_UNITS * space.grain,
        unit=unit,
        missed=Missed(space.missed, max(space.missed - space.spread, 0)),
        failure_chance=space.draws * DRAW_RISK,
    )
    return Axes(components, eigenvalues[:k] / unit, bound)


def leftover_of(space: Eigenspace, mix: np.ndarray) -> Leftover:
    """`mix @ space.basis` are all of its eigenvectors."""
    if not ((shield := space.shield) and len(mix)):
        return Leftover(space.dropped, space.rounding, space.blur)
    even = max(space.dropped - shield.share, 0) + shield.inside
    exposed = even, shield.outside - shield.inside, shield.exposure(space.basis, mix)
    return Leftover(space.dropped, space.rounding, space.blur, *exposed)


def _decomposed_again(space: Eigenspace, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The eigenvalues, the mixes of the basis that are the eigenvectors, and the first of those.

    After many updates, the rows of a basis are orthogonal only up to rounding.
    """
    single = space.basis.dtype == np.float32 and bool(space.eigenvalues.sum() < 1e30)
    precision = Precision.ladder(space.eigenvalues, single=single and not space.shield)[0]
    stack = Stack([Rows(space.basis)], precision.dtype)
    if precision is not Precision.QR:
        eigenvalues, vectors = lapack.eigh(stack.inner_products()[1])
    else:
        eigenvalues, vectors = lapack.right_singular(stack.triangle())
    eigenvalues = eigenvalues[eigenvalues > 0]
    mix = (vectors[:, : len(eigenvalues)] / np.sqrt(eigenvalues)).T
    return eigenvalues, mix, stack.combine(mix[:k], stack.dtype)


def largest_entry_signs(rows: np.ndarray) -> np.ndarray:
    """scikit-learn's sign rule: the signs that make each row's largest entry positive."""
    return np.array([np.copysign(1.0, row[np.argmax(np.abs(row))]) for row in rows])


def _noise_floor(space: Eigenspace, components: np.ndarray) -> np.ndarray:
    """The scatter that rounding the data's own numbers would leave along each component.

    It is judged column by column, so that a column of small numbers is not mistaken for noise.
    """
    per_column = 16 * space.grain**2 * space.column_scatter
    per_column += space.weight * (space.grain * space.mean / 2) ** 2
    # Marchenko-Pastur: the largest eigenvalue of noise exceeds the average by this factor.
    peak = (1 + np.sqrt(len(space.mean) / max(space.count, 1))) ** 2
    return peak * np.einsum("ij,ij,j->i", components, components, per_column)


def _orthonormalise(rows: np.ndarray) -> None:
    """Gram-Schmidt in place, for rows that are nearly orthonormal already."""
    correction = np.linalg.inv(np.linalg.cholesky(rows @ rows.T))
    for start in range(0, rows.shape[1], PANEL_COLUMNS):
        panel = rows[:, start : start + PANEL_COLUMNS]
        panel[:] = correction @ panel


def completed(axes: Axes, k: int) -> Axes:
    """With `k` components. Those that the data lacks are any further orthonormal ones."""
    if (lacking := k - len(axes.variances)) <= 0:
        return axes
    found = axes.components.astype(np.float64)
    others = np.random.default_rng(0).standard_normal((lacking, found.shape[1]))
    for _ in range(2):
        others = np.linalg.qr((others - others @ found.T @ found).T)[0].T
    others *= largest_entry_signs(others)[:, None]
    components = np.vstack([axes.components, others], dtype=axes.components.dtype)
    return Axes(components, np.pad(axes.variances, (0, lacking)), axes.bound.extended(lacking))
