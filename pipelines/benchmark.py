"""Run bigsub and its peers on a .npy of faces, and print time, peak memory and error.

python -m pipelines.benchmark FACES.npy
"""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from pipelines.benchmarks.harness import Options

SUITES = ["pca", "kpca", "lda", "grid", "scale", "search", "ingest", "upkeep", "survey", "targets"]
SUITES += ["tasks", "simulation", "certificate", "shards", "packs", "imputing", "compare"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("faces", type=Path, help="an (n, h, w) array; for ingest, a zip of images")
    parser.add_argument("--labels", type=Path, help="an array of labels, for lda, tasks and upkeep")
    parser.add_argument("--score-all", action="store_true", help="for pca, however long it takes")
    parser.add_argument("--suite", choices=SUITES, default="pca")
    parser.add_argument("-k", type=int, default=100, help="components")
    parser.add_argument("--repeats", type=int, default=3, help="the median of these is shown")
    parser.add_argument("--baseline", type=Path, help="for pca, a folder with another `bigsub`")
    parser.add_argument("--seed", type=int, default=0, help="for survey, which draw")
    parser.add_argument("--only", default="", help="for survey and targets, words of a work's name")
    parser.add_argument(
        "--scale", type=float, default=1, help="for synthetic inputs, a factor on sizes"
    )
    options = parser.parse_args()
    baseline = options.baseline and options.baseline.resolve()
    # Python would quietly take the installed package instead.
    if baseline and not (baseline / "bigsub" / "__init__.py").is_file():
        parser.error(f"{baseline} holds no package `bigsub`")
    suite = import_module(f"pipelines.benchmarks.{options.suite}")
    with tempfile.TemporaryDirectory() as scratch:
        labels = options.labels and options.labels.resolve()
        given = options.k, options.repeats, options.score_all, baseline
        drawn = options.seed, options.only, options.scale
        suite.run(Options(options.faces.resolve(), labels, Path(scratch), *given, *drawn))


if __name__ == "__main__":
    main()
