"""Run bigsub and its peers on a .npy of faces, and print time, peak memory and error.

python -m pipelines.benchmark FACES.npy
"""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

SUITES = ["pca", "kpca"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("faces", type=Path, help="an (n, h, w) array")
    parser.add_argument("--suite", choices=SUITES, default="pca")
    parser.add_argument("-k", type=int, default=100, help="components")
    parser.add_argument("--repeats", type=int, default=3, help="the median of these is shown")
    options = parser.parse_args()
    suite = import_module(f"pipelines.benchmarks.{options.suite}")
    with tempfile.TemporaryDirectory() as scratch:
        suite.run(options.faces.resolve(), Path(scratch), options.k, options.repeats)


if __name__ == "__main__":
    main()
