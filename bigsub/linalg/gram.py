"""The update for rows that are known only by their inner products: Algorithm 3.

A basis and a mean are then combinations of other vectors. `absorb_increment` finds the new ones as
combinations of the old ones and the new rows, whatever space those lie in.
"""

from dataclasses import dataclass, field

import numpy as np

from bigsub.errors import InputError
from bigsub.linalg.eigenspace import Recipe
from bigsub.linalg.update import small_update


@dataclass(frozen=True)
class Frame:
    """What is known of a basis B and a mean μ without their coordinates."""

    eigenvalues: np.ndarray = field(default_factory=lambda: np.empty(0))
    #: [B; μ] μᵀ
    mean_products: np.ndarray = field(default_factory=lambda: np.zeros(1))
    count: int = 0
    weight: float = 0.0
    #: The trace of the true scatter.
    scatter: float = 0.0
    dropped: float = 0.0
    rounding: float = 0.0


@dataclass(frozen=True)
class Increment:
    frame: Frame
    #: The new [B; μ] is `mix @ [B; μ; X]`.
    mix: np.ndarray


def absorb_increment(
    frame: Frame,
    sigma2: np.ndarray,
    sigma3: np.ndarray,
    *,
    block_rows: int,
    recipe: Recipe,
    grain: float,
) -> Increment:
    """Absorb the rows X block by block, given Σ2 = [B; μ] Xᵀ and Σ3 = X Xᵀ, both uncentred.

    `grain` is the relative error of those products.
    """
    old, new = sigma2.shape
    mix = np.eye(old, old + new)
    for start in range(0, new, block_rows):
        rows = slice(start, min(start + block_rows, new))
        products = mix[:, :old] @ sigma2[:, rows] + mix[:, old : old + start] @ sigma3[:start, rows]
        step = _absorb_block(frame, products, sigma3[rows, rows].astype(np.float64), recipe, grain)
        mix = step.mix[:, : len(mix)] @ mix
        mix[:, old + rows.start : old + rows.stop] = step.mix[:, len(products) :]
        frame = step.frame
    return Increment(frame, mix)


def _absorb_block(
    frame: Frame, products: np.ndarray, gram: np.ndarray, recipe: Recipe, grain: float
) -> Increment:
    rows, rank = len(gram), len(frame.eigenvalues)
    decay, weights = float(recipe.decay(rows)), recipe.decay(np.arange(rows)[::-1])
    weight = decay * frame.weight + float(weights.sum())
    if recipe.center == "running":
        share = weights.sum() / weight
    else:
        share = float(recipe.center == "fixed" and not frame.count)

    # Over the vectors [B; μ; X]: their inner products, and the combinations that the update needs.
    known = np.diag(np.r_[frame.eigenvalues, 0.0])
    known[-1] = known[:, -1] = frame.mean_products
    inner = np.block([[known, products], [products.T, gram]])
    old_mean = np.r_[np.zeros(rank), 1.0, np.zeros(rows)]
    in_mean = weights / weights.sum() if recipe.center == "running" else np.full(rows, 1 / rows)
    block_mean = np.r_[np.zeros(rank + 1), in_mean]
    mean = old_mean + share * (block_mean - old_mean)
    origin = block_mean - np.sqrt(1 - share) * (block_mean - old_mean)

    to_origin, roots = inner @ origin, np.sqrt(weights)
    sigma2 = np.sqrt(decay) * (products[:rank] - to_origin[:rank, None]) * roots
    sigma3 = gram - to_origin[rank + 1 :] - to_origin[rank + 1 :, None] + origin @ to_origin
    sigma3 *= np.outer(roots, roots)
    spectrum = small_update(decay * frame.eigenvalues, sigma2, sigma3)

    values = spectrum.eigenvalues
    noise = grain * float(weights @ np.abs(np.diag(gram)) + max(values[0], 0))
    rounding = decay * frame.rounding + noise
    if values[-1] < -100 * rounding:
        raise not_positive(float(values[-1]), float(values[0]))
    kept = min(recipe.keep, int(np.sum(values > noise / np.sqrt(rows))))
    vectors = spectrum.vectors[:, :kept].T
    of_rows = vectors[:, rank:] * roots
    basis = np.hstack([np.sqrt(decay) * vectors[:, :rank], np.zeros((kept, 1)), of_rows])
    mix = np.vstack([basis - np.outer(of_rows.sum(axis=1), origin), mean])
    return Increment(
        Frame(
            eigenvalues=values[:kept],
            mean_products=mix @ (inner @ mean),
            count=frame.count + rows,
            weight=weight,
            scatter=decay * frame.scatter + float(np.trace(sigma3)),
            dropped=decay * frame.dropped + float(values[kept:].max(initial=0)),
            rounding=rounding,
        ),
        mix,
    )


def not_positive(lowest: float, highest: float) -> InputError:
    return InputError(
        f"The kernel is not positive semidefinite on this data: it has an eigenvalue of "
        f"{lowest:.3g} beside a largest of {highest:.3g}, which is more than rounding. Kernel PCA "
        "needs one that is, such as rbf, or poly with coef0 >= 0."
    )
