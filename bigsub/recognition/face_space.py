"""Telling aligned faces from other pictures, by how badly a few eigenfaces reconstruct them.

It is the same for every method, as a kernel's or a discriminant's components reconstruct nothing.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigsub.linalg.axes import principal_axes
from bigsub.linalg.eigenspace import Eigenspace, Recipe, absorb
from bigsub.linalg.stack import Rows, Stack

COMPONENTS = 24
LEAST_ROWS = 16
#: An image is flagged if its error is this many times that of nearly all known faces.
TOLERANCE = 2.0


@dataclass(frozen=True)
class FaceSpace:
    mean: np.ndarray
    components: np.ndarray
    #: For the squared error, and for that error over the image's own contrast.
    limits: np.ndarray

    @classmethod
    def of(cls, faces: np.ndarray) -> FaceSpace:
        """The limits come from images that had no part in the components."""
        fitted, held_out = np.array_split(faces, 2)
        space = absorb(Eigenspace.empty(faces.shape[1]), fitted, Recipe(COMPONENTS))
        components = principal_axes(space, COMPONENTS).components.astype(np.float32)
        unlimited = cls(space.mean, components, np.full(2, np.inf))
        if len(faces) < LEAST_ROWS:
            return unlimited
        usual = np.quantile(unlimited.errors(held_out), 0.99, axis=0, method="higher")
        return cls(space.mean, components, TOLERANCE * usual)

    def errors(self, images: np.ndarray) -> np.ndarray:
        centred = Stack([Rows(images, self.mean)], np.float32).whole()
        along = centred @ self.components.T
        error = (np.vecdot(centred, centred) - np.vecdot(along, along)) / len(self.mean)
        centred += self.mean.astype(np.float32)
        centred -= centred.mean(axis=1, keepdims=True)
        contrast = np.maximum(np.vecdot(centred, centred) / len(self.mean), 1e-12)
        return np.column_stack([error, error / contrast])

    def doubts(self, images: np.ndarray) -> np.ndarray:
        return np.any(self.errors(images) > self.limits, axis=1)
