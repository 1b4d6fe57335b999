"""The embeddings of faces, by the user's own network."""

import numpy as np

from bigsub.errors import InputError
from bigsub.ingestion.detection import TEMPLATE_SIDE
from bigsub.linalg.operators import session_for
from bigsub.storage.image_format import MAX_PIXELS

_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
#: The key by which a tensor names such a file, which the hash would not cover.
_EXTERNAL = b"\n\x08location\x12"
_SCALING = {"Sub", "Add", "Mul", "Div"}


class Embedder:
    """A network that takes one image, with its channels first or last, and gives a vector."""

    def __init__(self, content: bytes) -> None:
        if _EXTERNAL in content:
            raise InputError("keeps its weights in another file. Save it as a single file.")
        try:
            self._session = session_for(content)
        # Each of onnxruntime's errors is a plain Exception.
        except Exception as error:
            raise InputError(f"is no network that onnxruntime can run: {_brief(error)}.") from None
        given, *others = self._session.get_inputs() or [None]
        lengths = [n if isinstance(n, int) and n > 0 else None for n in getattr(given, "shape", ())]
        if others or len(lengths) != 4 or given.type not in _FLOATS:
            raise InputError("must take one array of floats: (images, 3, height, width).")
        self._name, self._dtype, self._batch = given.name, _FLOATS[given.type], lengths[0] or 1
        self._are_channels_last = lengths[3] in (1, 3) and lengths[1] not in (1, 3)
        channels, *size = [lengths[3], *lengths[1:3]] if self._are_channels_last else lengths[1:]
        #: Of the pictures that it takes.
        self.shape = (*(n or TEMPLATE_SIDE for n in size), *[3] * (channels != 1))
        if self.shape[0] * self.shape[1] > MAX_PIXELS:
            raise InputError("takes images of more pixels than the limit, 1024x1024.")
        try:
            self.n_features = len(self(np.zeros(self.shape)))
        except Exception as error:
            raise InputError(f"fails on an image of {self.shape}: {_brief(error)}.") from None

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Its first output. One face at a time, so that none depends on its company."""
        planes = np.atleast_3d(values)
        planes = planes if self._are_channels_last else planes.transpose(2, 0, 1)
        batch = np.repeat(planes[None], self._batch, axis=0).astype(self._dtype, order="C")
        output = self._session.run(None, {self._name: batch})[0]
        return np.asarray(output, np.float32).reshape(self._batch, -1)[0]


def usual_range(content: bytes) -> tuple[float, float]:
    """Networks such as SFace begin by scaling the pixels. The rest mostly take −1 to 1."""
    import onnx

    graph = onnx.load_from_string(content).graph
    constants = {tensor.name for tensor in graph.initializer}
    values = {given.name for given in graph.input} - constants
    for node in (node for node in graph.node if values & set(node.input)):
        if node.op_type not in ("Identity", "Transpose", "Cast"):
            return (0.0, 255.0) if node.op_type in _SCALING else (-1.0, 1.0)
        values |= set(node.output)
    return -1.0, 1.0


def _brief(error: Exception) -> str:
    return str(error).rpartition(" : ")[2].splitlines()[0][:200].rstrip(".")
