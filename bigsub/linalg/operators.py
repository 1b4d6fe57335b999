"""Single operators of ONNX Runtime, where it is several times as fast as NumPy."""

import os
from functools import cache
from typing import Any

import numpy as np

#: ONNX's numbers for element types.
_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "float16": 10}
#: Fewer values would not repay the call.
LEAST_VALUES = 1 << 14


def apply(operator: str, *inputs: np.ndarray, **attributes: int) -> np.ndarray:
    types = tuple(_TYPES[array.dtype.name] for array in inputs)
    feed = {f"in{number}": array for number, array in enumerate(inputs)}
    return _session(operator, types, tuple(attributes.items())).run(None, feed)[0]


def widened(block: np.ndarray) -> np.ndarray:
    """float16 as float32, and any other type as it is."""
    if block.dtype != np.float16:
        return block
    if block.size < LEAST_VALUES:
        return block.astype(np.float32)
    return apply("Cast", block, to=_TYPES["float32"])


@cache
def _session(operator: str, types: tuple[int, ...], attributes: tuple[tuple[str, int], ...]) -> Any:
    return session_for(_model(operator, types, attributes))


def session_for(model: bytes) -> Any:
    """An onnxruntime session on one thread."""
    # Otherwise it reports its use to its makers. It reads this once, as it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    # An arena would keep every thread's largest arrays for good.
    options.enable_cpu_mem_arena = False
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _model(operator: str, types: tuple[int, ...], attributes: tuple[tuple[str, int], ...]) -> bytes:
    """A graph of one node, by the field numbers of onnx.proto. Importing onnx takes too long."""
    node, inputs = _field(2, "out") + _field(4, operator), b""
    for number, kind in enumerate(types):
        node += _field(1, f"in{number}")
        inputs += _field(11, _field(1, f"in{number}") + _field(2, _field(1, _field(1, kind))))
    for name, value in attributes:
        node += _field(5, _field(1, name) + _field(3, value) + _field(20, 2))
    graph = _field(1, node) + _field(2, operator) + inputs + _field(12, _field(1, "out"))
    return _field(1, 8) + _field(8, _field(2, 18)) + _field(7, graph)


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
