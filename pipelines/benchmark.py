"""Run bigsub and its peers on a .npy of faces, and print time, peak memory and error.

python -m pipelines.benchmark FACES.npy
"""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from pipelines.benchmarks.harness import Options

SUITES = ["pca", "kpca", "lda", "grid", "scale", "search", "ingest", "upkeep"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("faces", type=Path, help="an (n, h, w) array; for ingest, a zip of images")
    parser.add_argument("--labels", type=Path, help="an array of labels, for lda and upkeep")
    parser.add_argument("--score-all", action="store_true", help="for pca, however long it takes")
    parser.add_argument("--suite", choices=SUITES, default="pca")
    parser.add_argument("-k", type=int, default=100, help="components")
    parser.add_argument("--repeats", type=int, default=3, help="the median of these is shown")
    options = parser.parse_args()
    suite = import_module(f"pipelines.benchmarks.{options.suite}")
    with tempfile.TemporaryDirectory() as scratch:
        labels = options.labels and options.labels.resolve()
        given = options.k, options.repeats, options.score_all
        suite.run(Options(options.faces.resolve(), labels, Path(scratch), *given))


if __name__ == "__main__":
    main()
