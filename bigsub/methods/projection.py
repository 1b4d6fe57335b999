"""What a finished model does: turn images into features."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.views import View
from bigsub.errors import InputError
from bigsub.linalg import fixed_point
from bigsub.linalg.certificate import ErrorBound
from bigsub.linalg.eigenspace import is_narrow
from bigsub.linalg.integers import has_dot_products
from bigsub.linalg.operators import widened
from bigsub.linalg.stack import CACHED_VALUES, Rows, Stack
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat

#: Fewer images would not repay the integer form, and larger ones need the memory.
FIXED_POINT_ROWS = 8192
MOST_FIXED_POINT_COLUMNS = 1 << 16
FIXED_POINT_ERROR, TRIAL_ROWS = 2e-4, 64
#: With fewer components, their length is too much of what they have to tell.
LEAST_COSINE_RANK = 8


@dataclass(frozen=True)
class Scree:
    """How much each component is worth, for a report."""

    quantity: str
    values: np.ndarray
    #: The same for all components together, under its heading.
    totals: dict[str, str]
    bound: ErrorBound | None = None
    #: A sentence that sums the bound up.
    certified: str = ""


class Graph(Protocol):
    """An ONNX graph that is being built. Its values go by their names."""

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. Its inputs are values, or constants."""

    def cast(self, value: str, dtype: Any) -> str:
        """Later constants take this type too."""


class Projection(ABC):
    """A frozen dataclass of arrays, numbers and text. Most methods can use or extend `Linear`."""

    @property
    @abstractmethod
    def n_components(self) -> int: ...

    @property
    @abstractmethod
    def rank(self) -> int:
        """How many components the data had. Any after those only keep the features' number."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """About the memory that it takes to apply."""

    @property
    def needs(self) -> IdSet:
        """The training rows that it must be `given` before it is applied."""
        return IdSet()

    def given(self, training: Dataset) -> Self:
        return self

    def roughly(self, training: Dataset) -> Self:
        """Without any needed rows that are gone. That serves to compare versions, not faces."""
        return self

    def truncated(self, k: int) -> Self:
        """With only the first `k` components."""
        raise InputError("This kind of model cannot give fewer components.")

    def as_graph(self, graph: Graph, rows: str, stored: np.dtype) -> str:
        """Add what gives the features of `rows`, which are like the `stored` ones."""
        raise InputError(
            "Only linear models, and kernel models on landmarks, can be written as .onnx. "
            "Give an .npz or .h5 file, or fit with `landmarks`."
        )

    @property
    def suits_cosine(self) -> bool:
        """Whether the length of its features tells more of the light than of the face."""
        return False

    def metric(self, stored: ImageFormat) -> Literal["euclidean", "cosine"]:
        """The distance that suits its features of such rows."""
        if stored.descriptor:
            return "cosine" if self.n_components > 1 else "euclidean"
        return "cosine" if self.suits_cosine and self.rank >= LEAST_COSINE_RANK else "euclidean"

    def scree(self) -> Scree | None:
        return None

    def cost(self, width: int) -> int:
        """About the multiplications for one image."""
        return self.n_components * width

    @abstractmethod
    def apply(self, block: np.ndarray) -> np.ndarray:
        """The features of (rows, n_features) pixels."""

    @property
    def imputes(self) -> bool:
        return False

    def imputed(self, block: Any) -> Any:
        """If it imputes, with a value in the place of each NaN."""
        return block

    def filled(self, data: Dataset) -> Dataset:
        """For whatever needs the rows themselves, and not their features."""
        return _Filled(data, data.format, data.ids, self) if self.imputes else data

    def applier(self, data: Dataset) -> Callable[[np.ndarray], np.ndarray]:
        """The fastest `apply` for all of this data."""
        return self.apply

    @abstractmethod
    def errors(self, block: np.ndarray) -> np.ndarray:
        """Each row's squared distance from the subspace."""

    @abstractmethod
    def flipped(self, signs: np.ndarray) -> Self:
        """With each feature multiplied by its sign."""

    @abstractmethod
    def arrays(self) -> dict[str, Any]:
        """All that plain NumPy needs in order to apply it."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """Figures for `fit` and `info` to print: "n_components", and any others."""


@dataclass(frozen=True)
class _Filled(View):
    model: Projection

    def slabs(self) -> Iterator[np.ndarray]:
        return map(self.model.imputed, self.inner.slabs())


@dataclass(frozen=True)
class Linear(Projection):
    """The features `(x - mean) @ components.T`."""

    components: np.ndarray
    mean: np.ndarray

    @property
    def n_components(self) -> int:
        return len(self.components)

    @property
    def rank(self) -> int:
        return int(self.components.any(axis=1).sum())

    @property
    def nbytes(self) -> int:
        return self.components.nbytes

    @property
    def variance_shares(self) -> np.ndarray | None:
        """Each component's share of the variance, if the components reconstruct the images."""
        return None

    @property
    def is_near_origin(self) -> bool:
        """Whether the mean may be taken off after the product, at the cost of a few bits."""
        return False

    def apply(self, block: Any) -> np.ndarray:
        """The block may be a sparse matrix."""
        dtype = self.components.dtype if is_narrow(block.dtype) else np.dtype(np.float64)
        is_dense = isinstance(block, np.ndarray)
        if is_dense and len(block) * len(self.mean) <= CACHED_VALUES // 8:
            return (block - self.mean).astype(dtype, copy=False) @ self.components.T
        if not is_dense or (block.dtype.kind == "f" and self.is_near_origin):
            rows = widened(block) if is_dense else block
            dtype = dtype if self.is_near_origin else np.dtype(np.float64)
            features = rows.astype(dtype, copy=False) @ self.components.T
            features -= self.components @ self.mean.astype(dtype)
            return features
        # Bytes lose nothing by a float32 mean, and are centred far faster by one.
        mean = self.mean.astype(dtype) if block.dtype.itemsize == 1 else self.mean
        features = np.zeros((len(block), self.n_components), dtype)
        for columns, panel in Stack([Rows(block, mean)], dtype).panels():
            features += panel @ self.components[:, columns].T
        return features

    def applier(self, data: Dataset) -> Callable[[np.ndarray], np.ndarray]:
        if data.sparse() is not None:
            # SciPy would otherwise transpose the components for every run.
            return replace(self, components=np.asfortranarray(self.components)).apply
        width = data.format.n_features
        suits = data.format.dtype == "uint8" and self.components.dtype == np.float32
        pays = len(data) >= FIXED_POINT_ROWS and width >= max(8 * self.n_components, 1024)
        if suits and pays and width <= MOST_FIXED_POINT_COLUMNS and has_dot_products():
            fast = fixed_point.FixedPoint(self.arrays()["components"], self.mean)
            # In rough images, a very weak component would drown in the rounding of its weights.
            true = self.apply(sample := next(data.blocks(TRIAL_ROWS)))
            errors, sizes = (np.linalg.norm(x, axis=0) for x in (fast(sample) - true, true))
            if np.all(errors <= FIXED_POINT_ERROR * sizes):
                return fast
        return self.apply

    def errors(self, block: np.ndarray) -> np.ndarray:
        # Only bytes are sure not to overflow when they are squared in float32.
        dtype = self.components.dtype if block.dtype == np.uint8 else np.float64
        centred = Stack([Rows(block, self.mean)], dtype).whole()
        along = centred @ self.orthonormal().T.astype(centred.dtype, copy=False)
        return np.subtract(np.vecdot(centred, centred), np.vecdot(along, along), dtype="f8").clip(0)

    def orthonormal(self) -> np.ndarray:
        """Orthonormal rows that span the components."""
        return self.components

    def as_graph(self, graph: Graph, rows: str, stored: np.dtype) -> str:
        components = self.arrays()["components"]
        dtype = self.components.dtype if is_narrow(stored) else np.float64
        centred = graph(
            "Sub", graph.cast(rows, dtype if stored.itemsize == 1 else float), self.mean
        )
        return graph("MatMul", graph.cast(centred, dtype), components.T)

    def patterns(self) -> np.ndarray:
        """What a unit of each feature adds to the mean, if the components rebuild the images."""
        return self.components

    def truncated(self, k: int) -> Self:
        return replace(self, components=self.components[:k])

    def flipped(self, signs: np.ndarray) -> Self:
        return replace(self, components=self.components * signs[:, None].astype(np.int8))

    def arrays(self) -> dict[str, Any]:
        return {"mean": self.mean, "components": self.components}

    def summary(self) -> dict[str, Any]:
        return {"n_components": self.n_components}
