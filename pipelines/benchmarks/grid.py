"""Eigenfaces over image sizes and k, beside the fastest peer that is as accurate."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from bigsub import load
from pipelines.benchmarks import pca_peers as peers
from pipelines.benchmarks.exact import ExactPca
from pipelines.benchmarks.harness import Options, fresh_fit, peer, print_table

#: As many images of each size as the peers can take in a few minutes.
SIZES = {(32, 32): 262_144, (64, 64): 65_536, (112, 92): 16_384, (250, 250): 4096}
COMPONENTS = 10, 100, 500
#: A peer is as accurate if its excess error is below this, or below bigsub's.
GOOD_ENOUGH = 3e-4
#: Solvers of the d x d scatter run up to these widths, and once, as k hardly changes their time.
MOST_SCATTER_WIDTH = {"sklearn": 4096, "sklearnex": 4096, "faiss": 1024}


def resized(faces: np.ndarray, size: tuple[int, int], path: Path) -> np.ndarray:
    out = np.lib.format.open_memmap(path, "w+", np.uint8, (len(faces), *size))
    for row, face in enumerate(faces):
        out[row] = Image.fromarray(face).resize(size[::-1], Image.Resampling.BILINEAR)
    out.flush()
    return out


def run(options: Options) -> None:
    faces, table = np.load(options.faces, mmap_mode="r"), []
    path, out, model = (options.scratch / name for name in ("faces.npy", "components.npy", "model"))
    for size, most in SIZES.items():
        array = resized(faces[:most], size, path)
        n, exact, whole = len(array), ExactPca(array, max(COMPONENTS)), {}
        for name, module, function, *more in [
            ("`covariance_eigh`", "sklearn", peers.sklearn_batch, "covariance_eigh"),
            ("intelex", "sklearnex", peers.intel_batch),
            ("faiss", "faiss", peers.faiss_batch),
        ]:
            if find_spec(module) and array[0].size <= MOST_SCATTER_WIDTH[module]:
                whole[name] = (
                    peer(function, path, n, max(COMPONENTS), out, *more).seconds,
                    np.load(out),
                )
        for k in COMPONENTS:
            ours = fresh_fit(path, model, "-k", k).seconds
            error = exact.excess_error(load(model).components_)
            randomized = (
                peer(peers.sklearn_batch, path, n, k, out, "randomized").seconds,
                np.load(out),
            )
            scored = [
                (seconds, name, exact.excess_error(components[:k]))
                for name, (seconds, components) in (whole | {"randomized": randomized}).items()
            ]
            equal = [entry for entry in scored if entry[2] <= max(error, GOOD_ENOUGH)]
            seconds, name, theirs = min(equal or scored)
            cells = f"{ours:.1f} s, {error:.0e}", f"{name}{', less accurate' * (not equal)}"
            table.append(
                [
                    f"{size[0]}x{size[1]}",
                    f"{n:,}",
                    k,
                    *cells,
                    f"{seconds:.1f} s, {theirs:.0e}",
                    f"{seconds / ours:.2f}×",
                ]
            )
            print(table[-1], sorted(scored), flush=True)
    print_table(
        ["Size", "Images", "k", "bigsub", "Fastest peer", "Its time and error", "Lead"], table
    )
