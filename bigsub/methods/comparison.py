"""How one version of a model differs from the one before."""

from dataclasses import dataclass

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.methods.projection import Linear, Projection

SAMPLE_ROWS = 512
SAMPLE_VALUES = 1 << 23


@dataclass(frozen=True)
class Drift:
    #: The principal angles between the two subspaces, in radians, from the largest down.
    angles: list[float]
    #: The old model's squared error on the new images, over that on images like its own, minus 1.
    #: Those are the held-out images, or failing that its training images.
    reconstruction_increase: float | None


def with_signs_of(old: Projection, new: Projection, training: Dataset) -> Projection:
    """`new`, with each feature turned the way of the same feature of `old`."""
    before, after = _directions(old, new.given(training), training)
    shared, signs = min(len(before), len(after)), np.ones(len(after))
    signs[:shared] = np.copysign(1, np.vecdot(before[:shared], after[:shared]))
    return new.flipped(signs)


def angles_between(old: Projection, new: Projection, training: Dataset) -> list[float]:
    both = zip(_directions(old, new, training), (old.rank, new.rank), strict=True)
    spans = (np.linalg.qr(rows[:rank].T.astype(np.float64))[0] for rows, rank in both)
    cosines = np.linalg.svd(next(spans).T @ next(spans), compute_uv=False)
    return np.arccos(cosines.clip(max=1))[::-1].tolist()


def drift(
    old: Projection, new: Projection, training: Dataset, added: Dataset, usual: Dataset
) -> Drift:
    increase = None
    if len(added) and len(usual):
        samples = (_sample(old.filled(rows)) for rows in (added, usual))
        on_added, on_usual = (float(old.errors(sample).mean()) for sample in samples)
        increase = on_added / on_usual - 1 if on_usual > 1e-9 * on_added else None
    return Drift(angles_between(old, new, training), increase)


def _directions(old: Projection, new: Projection, training: Dataset) -> list[np.ndarray]:
    """A row for each component of each. Those of kernel models are known by their features."""
    if isinstance(old, Linear) and isinstance(new, Linear):
        return [old.components, new.components]
    sample = _sample(training)
    return [
        (features - features.mean(axis=0)).T for features in (old.apply(sample), new.apply(sample))
    ]


def _sample(data: Dataset) -> np.ndarray:
    return data.sampled(min(SAMPLE_ROWS, max(SAMPLE_VALUES // data.format.n_features, 16))).read()
