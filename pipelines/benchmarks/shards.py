"""Fitting synthetic float16 embeddings from shards, beside the same rows in one array."""

import os
from collections import deque
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.benchmarks.harness import (
    Measured,
    Options,
    fresh_fit,
    gigabytes,
    in_turn,
    peer,
    print_table,
    stopwatch,
)
from pipelines.benchmarks.inputs import embeddings

SHARDS, SHARD_ROWS, WIDTH = 200, 25_000, 512


def bare_read(folder: str) -> dict[str, Any]:
    with stopwatch() as result:
        for file in Path(folder).iterdir():
            pq.read_table(file)
    return result


def run(options: Options) -> None:
    rows, rng = int(SHARD_ROWS * options.scale), np.random.default_rng(options.seed)
    one, npy, parquet = (options.scratch / name for name in ("one.npy", "npy", "parquet"))
    npy.mkdir(), parquet.mkdir()
    whole = np.lib.format.open_memmap(one, "w+", np.float16, (SHARDS * rows, WIDTH))
    pool = embeddings(8 * rows, WIDTH, "float16", rng)
    for number, shard in enumerate(np.split(whole, SHARDS)):
        shard[:] = pool[rng.choice(len(pool), rows, replace=False)]
        np.save(npy / f"part-{number}.npy", shard)
        column = pa.FixedSizeListArray.from_arrays(np.asarray(shard).ravel(), WIDTH)
        pq.write_table(pa.table({"embedding": column}), parquet / f"part-{number}.parquet")
    del whole, shard
    sources = {"One `.npy`": one, "`.npy` shards": npy, "Parquet shards": parquet}
    model = options.scratch / "model"

    def warm_fit(data: Path) -> Measured:
        """All three sets together may not stay in the page cache."""
        os.sync()
        for file in data.iterdir() if data.is_dir() else [data]:
            with file.open("rb", buffering=0) as content:
                deque(iter(partial(content.read, 1 << 22), b""), maxlen=0)
        return fresh_fit(data, model, "-k", options.k)

    fits = {name: partial(warm_fit, data) for name, data in sources.items()}
    fits["pyarrow, only reading those"] = partial(peer, bare_read, parquet)
    table = [
        [n, f"{m.seconds:.1f} s", gigabytes(m)] for n, m in in_turn(fits, options.repeats).items()
    ]
    print_table(["", "Time", "Memory"], table)
