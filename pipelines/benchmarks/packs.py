"""Ingesting JPEGs from each container, beside only decoding them from memory on the same cores."""

import io
import multiprocessing
import os
import shutil
import struct
import tarfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from pipelines.benchmarks.harness import (
    Measured,
    Options,
    bigsub,
    in_turn,
    peer,
    print_table,
    stopwatch,
)

IMAGES, SHARDS = 100_000, 10
_jpegs: list[bytes] = []


def _decode(start: int, step: int) -> None:
    for jpeg in _jpegs[start::step]:
        np.asarray(Image.open(io.BytesIO(jpeg)).convert("L"))


def bare_decoding(folder: str) -> dict[str, Any]:
    _jpegs.extend(cell["bytes"] for cell in pq.read_table(folder)["image"].to_pylist())
    cores = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("fork").Pool(cores) as pool, stopwatch() as result:
        pool.map(partial(_decode, step=cores), range(cores))
    return result


def _jpeg(face: np.ndarray) -> bytes:
    tinted = (face[..., None] * [1, 0.8, 0.7]).astype(np.uint8)
    Image.fromarray(tinted).save(content := io.BytesIO(), "JPEG", quality=95)
    return content.getvalue()


def _write(folder: Path, jpegs: list[bytes]) -> None:
    for name in ("parquet", "tars", "recordio"):
        (folder / name).mkdir()
    for shard, rows in enumerate(np.array_split(np.arange(len(jpegs)), SHARDS)):
        cells = [{"bytes": jpegs[row], "path": f"{row}.jpg"} for row in rows]
        table = pa.table({"image": cells, "label": rows // 20})
        pq.write_table(table, folder / "parquet" / f"train-{shard}.parquet", 100)
        with tarfile.open(folder / "tars" / f"shard-{shard}.tar", "w") as tar:
            for row in rows:
                for suffix, content in (("jpg", jpegs[row]), ("cls", b"%d" % (row // 20))):
                    (member := tarfile.TarInfo(f"{row:07}.{suffix}")).size = len(content)
                    tar.addfile(member, io.BytesIO(content))
    with (folder / "recordio" / "train.rec").open("wb") as file:
        for row, jpeg in enumerate(jpegs):
            head = struct.pack("<IIIfQQ", 0xCED7230A, 24 + len(jpeg), 0, row // 20, row, 0)
            file.write(head + jpeg + bytes(-len(jpeg) % 4))


def run(options: Options) -> None:
    faces, folder = np.load(options.faces, mmap_mode="r"), options.scratch
    _write(folder, list(map(_jpeg, faces[: int(IMAGES * options.scale)])))

    def ingest(source: str) -> Measured:
        shutil.rmtree(folder / "store", ignore_errors=True)
        return bigsub("ingest", folder / source, folder / "store")

    sources = {"Parquet": "parquet", "WebDataset": "tars", "RecordIO": "recordio/train.rec"}
    contenders = {"Only decoding": partial(peer, bare_decoding, folder / "parquet")}
    contenders |= {name: partial(ingest, source) for name, source in sources.items()}
    measured = in_turn(contenders, options.repeats)
    bare = measured["Only decoding"].seconds
    table = [
        [name, f"{m.seconds:.1f} s", f"{bare / m.seconds:.0%}"] for name, m in measured.items()
    ]
    print_table(["", "Time", "Rate"], table)
