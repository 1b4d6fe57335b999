"""Eigenfaces over image sizes and k, beside the fastest peer, however accurate that is."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bigsub import load
from pipelines.benchmarks import pca_peers as peers
from pipelines.benchmarks.exact import ExactPca
from pipelines.benchmarks.harness import (
    Measured,
    Options,
    fresh_fit,
    in_turn,
    matrix_rate,
    peer,
    print_table,
)
from pipelines.benchmarks.inputs import pictures

COMPONENTS = 10, 100, 500
#: As many images of each size as peers can take in memory and in seconds. Past the end of the
#: faces, they repeat.
CASES = [
    ((32, 32), 262_144, COMPONENTS),
    ((64, 64), 65_536, COMPONENTS),
    ((112, 92), 16_384, COMPONENTS),
    ((250, 250), 4096, COMPONENTS),
    ((32, 32), 1_048_576, COMPONENTS[1:]),
]
#: The scatter of wider rows does not fit in memory.
MOST_SCATTER_WIDTH = 16_384
#: A peer that has been at it for this much longer than the best one is stopped.
LOADING_SECONDS = 8
#: Below this lead, both sides are timed again, in turn.
CLEAR_LEAD = 2


def run(options: Options) -> None:
    faces, table = np.load(options.faces, mmap_mode="r"), []
    path, out, model = (options.scratch / name for name in ("faces.npy", "components.npy", "model"))
    for size, n, components in CASES:
        np.save(path, pictures(faces, n, size))
        exact = ExactPca(np.load(path, mmap_mode="r"), max(components))
        for k in components:
            name, rival, theirs = _fastest(dict(_peers(path, n, math.prod(size), k, out)))
            fit = partial(fresh_fit, path, model, "-k", k)
            ours = fit()
            if theirs.seconds < CLEAR_LEAD * ours.seconds:
                ours, theirs = in_turn({"bigsub": fit, name: rival}, options.repeats).values()
            floor = 4 * k * math.prod(size) * n / matrix_rate()
            table.append(
                [
                    f"{n:,} of {size[0]}x{size[1]}",
                    k,
                    f"{ours.seconds:.1f} s, {exact.shown_error(load(model).components_)}",
                    f"{floor / ours.seconds:.0%}",
                    name,
                    f"{theirs.seconds:.1f} s, {exact.shown_error(np.load(theirs.result['out']))}",
                    f"{theirs.seconds / ours.seconds:.2f}×",
                ]
            )
            print(*table[-1], sep="; ", flush=True)
    print_table(["Images", "k", "bigsub", "Of the floor", "Fastest peer", "Peer", "Lead"], table)


def _peers(
    path: Path, n: int, width: int, k: int, out: Path
) -> Iterator[tuple[str, Callable[..., Measured]]]:
    """The likely winners come first, so that the others are stopped early."""
    solvers = ["arpack", "randomized"] if k < 100 else ["randomized", "arpack"]
    if width <= MOST_SCATTER_WIDTH:
        solvers.insert(0 if width <= 4096 else 2, "covariance_eigh")
    for solver in solvers:
        own = out.with_stem(solver)
        yield f"`{solver}`", partial(peer, peers.sklearn_batch, path, n, k, own, solver)
    if find_spec("sklearnex") and width <= MOST_SCATTER_WIDTH:
        yield "intelex", partial(peer, peers.intel_batch, path, n, k, out.with_stem("intelex"))
    if find_spec("faiss"):
        yield "faiss", partial(peer, peers.faiss_batch, path, n, k, out.with_stem("faiss"))


def _fastest(
    rivals: dict[str, Callable[..., Measured]],
) -> tuple[str, Callable[..., Measured], Measured]:
    finished: dict[str, Measured] = {}
    for name, rival in rivals.items():
        best = min((measured.seconds for measured in finished.values()), default=math.inf)
        with suppress(TimeoutError):
            finished[name] = rival(limit=best + LOADING_SECONDS)
    name = min(finished, key=lambda name: finished[name].seconds)
    return name, rivals[name], finished[name]
