"""The experiment of Allahyar and Yazdi, at the dimensions of their Table 1.

python -m pipelines.icdca_paper DATA OUT
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

from bigsub import Reading
from pipelines.experiments import constrained, output
from pipelines.experiments.data import Labelled, read


def data_sets(folder: Path) -> list[tuple[Labelled, int]]:
    """Each with its number of features."""
    coil, without_ids = read("COIL-20", folder / "COIL20.mat"), Reading(drop=[1], skip_bad=True)
    return [
        (read("Iris", folder / "uci/bezdekIris.data"), 2),
        (read("Pima", folder / "uci/pima-indians-diabetes.data.csv"), 2),
        (read("Breast-W", folder / "uci/breast-cancer-wisconsin.data", without_ids), 2),
        (replace(coil, rows=coil.rows.reshape(-1, 16, 2, 16, 2).mean(axis=(2, 4))), 15),
        (read("ORL", folder / "orl"), 40),
    ]


def main() -> None:
    given = output.options(__doc__).parse_args()
    experiments = [partial(constrained.experiment, *entry) for entry in data_sets(given.data)]
    preface = f"# Allahyar and Yazdi\n\nMeans over {given.repeats} repetitions, with 1-NN."
    output.write(output.averaged(experiments, given.repeats), given.out, preface)


if __name__ == "__main__":
    main()
