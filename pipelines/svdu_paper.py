"""The three experiments of Zhao, Yuen and Kwok (2006).

python -m pipelines.svdu_paper DATA OUT [--feret FOLDER] [--ar FOLDER]
"""

from functools import partial
from pathlib import Path

from bigsub import Reading
from pipelines.experiments import kernel, linear, output
from pipelines.experiments.data import Labelled, read


def first_set(folder: Path, feret: Path | None) -> Labelled:
    reading = Reading(size="112x92", equalize=True)
    if feret:
        return read("FERET", feret, reading).of_people(72, least_images=6)
    return read("ORL in place of FERET", folder / "orl", reading)


def second_sets(folder: Path, ar: Path | None) -> list[Labelled]:
    reading = Reading(size="112x92")
    if ar:
        sets = [read("AR", ar, reading)]
    else:
        lfw = Reading(size="112x92", labels="filename")
        sets = [
            read("ORL in place of AR", folder / "orl", reading),
            read("LFWcrop in place of AR", folder / "lfwcrop_grey.zip", lfw),
        ]
    return [linear.halved_twice(data.of_people(119, least_images=8)) for data in sets]


def main() -> None:
    parser = output.options(__doc__)
    for name in ("--feret", "--ar"):
        parser.add_argument(name, type=Path, help="aligned crops, with a folder for each person")
    given = parser.parse_args()
    poses = read("Yale B, mixed poses", given.data / "yaleb/poses_30x20.npz")
    experiments = [
        partial(linear.experiment_1, first_set(given.data, given.feret)),
        *(partial(linear.experiment_2, data) for data in second_sets(given.data, given.ar)),
        partial(kernel.fixed_pose, *kernel.frontal(given.data)),
        partial(kernel.mixed_poses, poses),
    ]
    preface = f"# Zhao, Yuen and Kwok (2006)\n\nMeans over {given.repeats} repetitions."
    output.write(output.averaged(experiments, given.repeats), given.out, preface)


if __name__ == "__main__":
    main()
