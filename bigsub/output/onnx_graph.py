"""A model as an ONNX graph, from flat `rows` to `features`."""

from typing import Any

import numpy as np

from bigsub.errors import InputError, import_extra
from bigsub.linalg.eigenspace import is_narrow
from bigsub.methods.projection import Projection
from bigsub.storage.image_format import ImageFormat

#: Old enough for any runtime in use.
OPSET, IR_VERSION = 17, 8
#: The most that the format can hold in one file, with room for the graph.
MOST_BYTES = 2_000_000_000


class _Graph:
    def __init__(self) -> None:
        self.onnx, self.dtype = import_extra("onnx", "onnx", "An .onnx file"), np.dtype(np.float64)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        name = name or f"{operator}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def cast(self, value: str, dtype: Any, name: str = "") -> str:
        self.dtype = np.dtype(dtype)
        return self("Cast", value, name=name, to=self.type_of(dtype))

    def type_of(self, dtype: Any) -> int:
        return int(self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value, self.dtype), f"constant_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name


def onnx_bytes(model: Projection, stored: ImageFormat, about: dict[str, object]) -> bytes:
    outer = np.float32 if is_narrow(np.dtype(stored.dtype)) else np.float64
    graph = _Graph()
    features = model.as_graph(graph, "rows", np.dtype(stored.dtype))
    if sum(constant.ByteSize() for constant in graph.constants) > MOST_BYTES:
        raise InputError("An .onnx file cannot hold a model of over 2 GB. Give an .h5 file.")
    graph.cast(features, outer, "features")
    helper = graph.onnx.helper
    ends = (
        [helper.make_tensor_value_info(name, graph.type_of(outer), ["n", width])]
        for name, width in (("rows", stored.n_features), ("features", model.n_components))
    )
    whole = helper.make_model(
        helper.make_graph(graph.nodes, "bigsub", *ends, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="bigsub",
    )
    helper.set_model_props(whole, {name: str(value) for name, value in about.items()})
    return bytes(whole.SerializeToString())
