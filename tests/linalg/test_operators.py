import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

from bigsub.linalg.operators import widened

WATCHED_FIT = """
import os, sys, numpy, bigsub

def watch(event, arguments):
    if (event, *arguments[:1]) == ("import", "onnxruntime"):
        if not os.getenv("ORT_DISABLE_TELEMETRY"):
            os._exit(3)

sys.addaudithook(watch)
bigsub.IncrementalPCA(2).fit(numpy.random.default_rng(0).integers(0, 255, (5000, 8, 8), "u1"))
assert "onnxruntime" in sys.modules
"""


def test_every_float16_is_widened_as_numpy_does_it():
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(256, 256)
    for view in (values, values.T, values[::2]):
        assert_array_equal(widened(view), view.astype(np.float32))


def test_onnx_runtime_is_never_imported_with_its_telemetry_on():
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    subprocess.run(
        [sys.executable, "-c", WATCHED_FIT], env=kept | {"HOME": str(Path.cwd())}, check=True
    )
    assert not list(Path().iterdir())
