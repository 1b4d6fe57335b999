"""Recognition from uncropped photos, through the command, beside OpenCV's recognisers.

python -m pipelines.photos DATA

OpenCV's recognisers need the package opencv-contrib-python-headless.
"""

import argparse
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from bigsub import Recognizer, open_store
from bigsub.ingestion.describing import describe
from bigsub.storage.model import Model
from pipelines.benchmarks.harness import bigsub, print_table, seconds_of

TRAINING_PHOTOS, FALSE_ACCEPT = 7, 0.05


def unpack(archive: Path, folder: Path) -> None:
    """Each known person's first photos go to train/. The rest, and the strangers, go to test/."""
    with zipfile.ZipFile(archive) as photos:
        photos.extractall(folder / "all")
    for person in (folder / "all").glob("*/*"):
        for number, photo in enumerate(sorted(person.iterdir())):
            trains = person.parent.name == "known" and number < TRAINING_PHOTOS
            (home := folder / ("train" if trains else "test") / person.name).mkdir(
                0o777, True, True
            )
            (home / photo.name).hardlink_to(photo)


def ours(folder: Path, detector: Path, features: str) -> list[float]:
    """Rank-1 accuracy; the share named at 5% of the strangers; both rates at its own threshold."""
    options = "--detector", detector, "--features", features
    bigsub("learn", folder / "train", folder / features, *options)
    test = "evaluate", folder / features / "model", folder / "test"
    own, set_here = bigsub(*test).result, bigsub(*test, "--false-accept", FALSE_ACCEPT).result
    rates = own["identification_rate"], own["false_accept_rate"]
    return [own["accuracy"], set_here["identification_rate"], *rates]


def opencvs(folder: Path, detector: Path) -> dict[str, list[float]]:
    """With default settings, on bigsub's crops."""
    import cv2

    bigsub("ingest", folder / "test", folder / "crops", "--detector", detector)
    train, test = open_store(folder / "pixels/store"), open_store(folder / "crops")
    people, numbers = np.unique(train.labels, return_inverse=True)
    is_known, found = np.isin(test.labels, people), {}
    for name in ("LBPH", "Eigen", "Fisher"):
        model = getattr(cv2.face, f"{name}FaceRecognizer").create()
        model.train(list(np.asarray(train.images)), numbers.astype(np.int32))
        named, gaps = np.array(list(map(model.predict, np.asarray(test.images)))).T
        right = people[named.astype(int)] == test.labels
        within = gaps <= np.quantile(gaps[~is_known], FALSE_ACCEPT)
        found[f"OpenCV's {name}"] = [right[is_known].mean(), (right & within)[is_known].mean()]
    return found


def times(folder: Path, detector: Path) -> list[list[str]]:
    learnt = bigsub("learn", folder / "all/known", folder / "whole", "--detector", detector)
    recognizer = Recognizer(model := folder / "whole/model")
    photos = [path.read_bytes() for path in sorted((folder / "all/strangers").glob("*/*"))]
    answers = [seconds_of(lambda photo=photo: recognizer.identify(photo)) for photo in photos]
    stored, crops = Model(model).head.format, np.asarray(open_store(folder / "pixels/store").images)
    describing = seconds_of(lambda: [describe(crop, stored) for crop in crops], 3)
    return [
        [f"`learn`, {learnt.result['n_images']:,} photos", f"{learnt.seconds:.1f} s"],
        ["`Recognizer.identify`, the median photo", f"{1000 * np.median(answers):.1f} ms"],
        ["The same, the 95th percentile", f"{1000 * np.quantile(answers, 0.95):.1f} ms"],
        ["`lbp` descriptors on one core", f"{len(crops) / describing:,.0f} a second"],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of data sets; see docs/papers.md")
    data = parser.parse_args().data.resolve()
    detector = data / "models/yunet_n_dynamic.onnx"
    with tempfile.TemporaryDirectory() as scratch:
        unpack(data / "lfw_photos.zip", folder := Path(scratch))
        found = {f"`--features {kind}`": ours(folder, detector, kind) for kind in ("lbp", "pixels")}
        found |= opencvs(folder, detector)
        print_table(
            ["", "Rank 1", "Named, at 5% of strangers", "Named, at its own threshold", "Strangers"],
            [[name, *(f"{x:.1%}" for x in row), "", ""][:5] for name, row in found.items()],
        )
        print_table(["", "Time"], times(folder, detector))


if __name__ == "__main__":
    main()
