"""Ingesting a zip of images, beside a plain Pillow loop that only decodes it."""

import io
import shutil
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from bigsub.ingestion.decoding import is_named_as_image
from pipelines.benchmarks.harness import (
    Measured,
    Options,
    bigsub,
    in_turn,
    peer,
    print_table,
    stopwatch,
)


def pillow_loop(path: str) -> dict[str, Any]:
    Image.init()
    with stopwatch() as result, zipfile.ZipFile(path) as archive:
        suffix = next(name for name in archive.namelist() if is_named_as_image(name))[-4:]
        for name in archive.namelist():
            if name.endswith(suffix):
                np.asarray(Image.open(io.BytesIO(archive.read(name))))
    return result


def run(options: Options) -> None:
    def ingest(source: Path, *more: object) -> Measured:
        shutil.rmtree(options.scratch / "store", ignore_errors=True)
        return bigsub("ingest", source, options.scratch / "store", "--workers", 2, *more)

    # Resizing makes even a few images start the workers.
    with (
        zipfile.ZipFile(options.faces) as whole,
        zipfile.ZipFile(few := options.scratch / "few.zip", "w") as part,
    ):
        for name in list(filter(is_named_as_image, whole.namelist()))[:600]:
            part.writestr(name, whole.read(name))
            size = "x".join(map(str, Image.open(whole.open(name)).size[::-1]))
    contenders = {
        "`bigsub ingest`, whole command": partial(ingest, options.faces),
        "The same for 600 images: nearly all start-up": partial(ingest, few, "--size", size),
        "A Pillow loop": partial(peer, pillow_loop, options.faces),
    }
    measured = in_turn(contenders, options.repeats)
    print_table(["", "Seconds"], [[name, f"{m.seconds:.2f}"] for name, m in measured.items()])
