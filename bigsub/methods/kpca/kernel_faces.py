"""A finished kernel PCA model, exact or on landmarks."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.errors import InputError
from bigsub.linalg.axes import largest_entry_signs, principal_axes
from bigsub.linalg.certificate import ErrorBound, certify
from bigsub.linalg.eigenspace import Eigenspace
from bigsub.linalg.gram import Frame
from bigsub.linalg.leftover import Leftover
from bigsub.methods.kpca.kernels import Anchors, Kernel
from bigsub.methods.kpca.landmarks import Landmarks
from bigsub.methods.pca.eigenfaces import certified, spectrum_summary
from bigsub.methods.projection import Graph, Projection, Scree
from bigsub.storage.ids import IdSet

#: Training images are compared with others this many values at a time.
TILE_VALUES = 1 << 21


@dataclass(frozen=True)
class KernelFaces(Projection):
    """The features `k(x, points) @ coefficients.T - offsets`: the paper's equation 14."""

    kernel: Kernel
    #: A row for each component, and a last one for the mean in feature space.
    coefficients: np.ndarray
    #: The product of each of those with that mean.
    offsets: np.ndarray
    eigenvalues: np.ndarray
    total: float
    bound: ErrorBound
    #: The points are either landmarks, or the training images with these ids.
    landmarks: Anchors | None
    ids: IdSet
    #: Never stored: whoever opens an exact model finds its images and puts them here.
    training: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "bound", self.bound.upgraded(self.eigenvalues, self.total))

    @property
    def n_components(self) -> int:
        return len(self.eigenvalues)

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.eigenvalues))

    def improved(
        self, rows: np.ndarray, offsets: np.ndarray, eigenvalues: np.ndarray, bound: ErrorBound
    ) -> Self:
        """With the same mean, and other components."""
        signs = largest_entry_signs(rows)
        return replace(
            self,
            coefficients=np.vstack([rows * signs[:, None], self.coefficients[-1]]),
            offsets=np.append(offsets * signs, self.offsets[-1]),
            eigenvalues=eigenvalues,
            bound=bound,
        )

    def truncated(self, k: int) -> Self:
        rows = [*range(k), -1]
        return replace(
            self,
            coefficients=self.coefficients[rows],
            offsets=self.offsets[rows],
            eigenvalues=self.eigenvalues[:k],
            bound=self.bound.truncated(k),
        )

    def completed(self, k: int) -> Self:
        """With `k` components. Those that the data lacks are zero."""
        lacking = max(k - self.n_components, 0)
        before_mean = [self.n_components] * lacking
        return replace(
            self,
            coefficients=np.insert(self.coefficients, before_mean, 0, axis=0),
            offsets=np.insert(self.offsets, before_mean, 0),
            eigenvalues=np.pad(self.eigenvalues, (0, lacking)),
            bound=self.bound.extended(lacking),
        )

    @property
    def nbytes(self) -> int:
        return self.coefficients.nbytes + (self.landmarks.nbytes if self.landmarks else 64 << 20)

    @property
    def needs(self) -> IdSet:
        return self.ids

    def given(self, training: Dataset) -> Self:
        if self.ids - training.ids:
            raise InputError(
                "This version of the kernel model is built on images that have since been "
                "forgotten or set aside. Run `bigsub fit` for one without them."
            )
        return replace(self, training=training.select(self.ids))

    def roughly(self, training: Dataset) -> Self:
        ids = self.ids & training.ids
        coefficients = self.coefficients[:, self.ids.positions(ids).array()]
        return replace(self, coefficients=coefficients, ids=ids, training=training.select(ids))

    def scree(self) -> Scree:
        held = {"Variance held": f"{self.eigenvalues.sum() / self.total:.1%}"}
        return Scree(
            "eigenvalue",
            self.eigenvalues,
            held,
            self.bound,
            certified(self.summary(), "eigenvalue"),
        )

    def cost(self, width: int) -> int:
        return self.landmarks.nbytes // 4 if self.landmarks else len(self.ids) * width

    def apply(self, block: np.ndarray) -> np.ndarray:
        return self._products(block)[:, :-1] - self.offsets[:-1]

    def errors(self, block: np.ndarray) -> np.ndarray:
        products = self._products(block)
        features = products[:, :-1] - self.offsets[:-1]
        from_mean = self.kernel.diagonal(block) - 2 * products[:, -1] + self.offsets[-1]
        return (from_mean - np.vecdot(features, features)).clip(0)

    def flipped(self, signs: np.ndarray) -> Self:
        signs = np.append(signs, 1).astype(np.int8)
        return replace(
            self, coefficients=self.coefficients * signs[:, None], offsets=self.offsets * signs
        )

    def arrays(self) -> dict[str, Any]:
        kernel = self.kernel
        return {
            "points": self.landmarks.unmoved() if self.landmarks else self.training.read(),
            "coefficients": self.coefficients[:-1],
            "offsets": self.offsets[:-1],
            "eigenvalues": self.eigenvalues,
            "kernel": kernel.kind,
            "gamma": kernel.gamma,
            "degree": kernel.degree,
            "coef0": kernel.coef0,
        }

    def as_graph(self, graph: Graph, rows: str, stored: np.dtype) -> str:
        if not self.landmarks:
            return super().as_graph(graph, rows, stored)
        values = _kernel_values(graph, graph.cast(rows, np.float64), self.landmarks)
        return graph("Sub", graph("MatMul", values, self.coefficients[:-1].T), self.offsets[:-1])

    def summary(self) -> dict[str, Any]:
        form = {"landmarks": len(self.landmarks.points) if self.landmarks else None}
        kernel = {"gamma": self.kernel.gamma}
        return spectrum_summary(self.eigenvalues, self.total, self.bound) | form | kernel

    def _products(self, block: np.ndarray) -> np.ndarray:
        if self.landmarks:
            return self.landmarks.matrix(block) @ self.coefficients.T
        return contracted(self.kernel, block, self.training, self.coefficients).T


def _kernel_values(graph: Graph, rows: str, landmarks: Anchors) -> str:
    kernel, rows = landmarks.kernel, graph("Sub", rows, landmarks.origin)
    along = rows if landmarks.directions is None else graph("MatMul", rows, landmarks.directions.T)
    products = graph("MatMul", along, landmarks.points.T)
    if kernel.kind == "linear":
        return products
    if kernel.kind == "poly":
        base = graph("Add", graph("Mul", products, kernel.gamma), kernel.coef0)
        return graph("Pow", base, kernel.degree)
    squares = graph("ReduceSumSquare", rows, axes=[1])
    if kernel.kind == "cosine":
        lengths = graph("Sqrt", graph("Mul", squares, landmarks.squares))
        return graph("Div", products, graph("Max", lengths, np.finfo(float).tiny))
    both = graph("Add", squares, landmarks.squares)
    distances = graph("Max", graph("Sub", both, graph("Mul", products, 2)), 0)
    distances = distances if kernel.kind == "rbf" else graph("Sqrt", distances)
    return graph("Exp", graph("Mul", distances, -kernel.gamma))


def contracted(
    kernel: Kernel, new: np.ndarray, old: Dataset, coefficients: np.ndarray
) -> np.ndarray:
    """`coefficients @ K(old, new)`, without ever holding more than a strip of K."""
    rows = min(max(TILE_VALUES // old.format.n_features, 16), 1024)
    total = np.zeros((len(coefficients), len(new)))
    matrix = kernel.comparer(new, old.format.dtype)
    for number, block in enumerate(old.blocks(rows)):
        strip = coefficients[:, number * rows : (number + 1) * rows]
        total += strip.astype(kernel.dtype) @ matrix(block)
    return total


def exact_faces(
    kernel: Kernel, frame: Frame, coefficients: np.ndarray, ids: IdSet, k: int | None
) -> KernelFaces:
    eigenvalues = frame.eigenvalues[:k]
    k = len(eigenvalues)
    rows = [*range(k), -1]
    scale = np.append(largest_entry_signs(coefficients[:k]) / np.sqrt(eigenvalues), 1)
    return KernelFaces(
        kernel=kernel,
        coefficients=coefficients[rows] * scale[:, None],
        offsets=frame.mean_products[rows] * scale,
        eigenvalues=eigenvalues,
        total=frame.scatter,
        bound=certify(
            frame.eigenvalues, k, Leftover(frame.dropped, frame.rounding), total=frame.scatter
        ),
        landmarks=None,
        ids=ids,
    )


def landmark_faces(landmarks: Landmarks, space: Eigenspace, k: int | None) -> KernelFaces:
    total = float(space.column_scatter.sum())
    # What rounding the features can do to a singular value.
    blur = landmarks.grain * math.sqrt(total + space.weight * float(space.mean @ space.mean))
    axes = principal_axes(replace(space, blur=space.blur + blur), k or len(landmarks), unit=1)
    kernel, rows = landmarks.anchors.kernel, np.vstack([axes.components, space.mean])
    return KernelFaces(
        kernel=kernel,
        coefficients=(rows @ landmarks.whitening).astype(kernel.dtype),
        offsets=rows @ space.mean,
        eigenvalues=axes.variances,
        total=total + space.missed,
        bound=axes.bound,
        landmarks=landmarks.anchors,
        ids=IdSet(),
    )
