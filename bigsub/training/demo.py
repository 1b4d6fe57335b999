"""`bigsub demo`: the whole path, on synthetic faces."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from bigsub.data.synthetic import synthetic_faces
from bigsub.errors import InputError
from bigsub.execution.compute import Compute
from bigsub.ingestion.ingest import ingest
from bigsub.output.draw import draw
from bigsub.output.report import report
from bigsub.recognition.evaluate import evaluate
from bigsub.storage.locations import place
from bigsub.storage.place import Location
from bigsub.training.fit import Fitted, fit

PEOPLE = 60
#: Pictures of each person in each folder.
FOLDERS = {"day1": 10, "day2": 10, "held-out": 5}
COMPONENTS = 50
_MARK = ".bigsub-demo"
_OUTPUTS = ("faces", "store", "test", "model", "eigenfaces.png", "report.html")


@dataclass(frozen=True)
class Day:
    added: int
    fit: Fitted
    accuracy: float


@dataclass(frozen=True)
class Demonstrated:
    directory: str
    n_people: int
    n_test: int
    days: list[Day]
    accuracy: float
    picture: str
    report: str


def demo(directory: Location = "bigsub-demo", *, compute: Compute | None = None) -> Demonstrated:
    """Try bigsub on synthetic faces, with no download.

    It makes pictures of 60 synthetic people, ingests and fits them in two steps, measures the
    accuracy, and writes a picture of the components and a report.

    Parameters
    ----------
    directory : str or path-like, default="bigsub-demo"
        The folder in which to write `faces`, `store`, `test`, `model`, `eigenfaces.png` and
        `report.html`. Those of an earlier demo are replaced.
    compute : Compute, default=None
        Where to ingest and fit. By default, this machine's cores are used.

    Returns
    -------
    result : Demonstrated
        Its main fields are the final `accuracy`, and the paths `picture` and `report`. See
        docs/json.md.

    Examples
    --------
    >>> import bigsub
    >>> result = bigsub.demo()
    >>> result.n_people, result.report
    (60, 'bigsub-demo/report.html')
    """
    root = _fresh(Path(str(place(directory))))
    _write_faces(root / "faces")
    test = ingest(root / "faces/held-out", root / "test", compute=compute)
    days = []
    for day in ("day1", "day2"):
        added = ingest(root / "faces" / day, root / "store", compute=compute).added
        fitted = fit(root / "store", root / "model", n_components=COMPONENTS, compute=compute)
        assert isinstance(fitted, Fitted)
        days.append(Day(added, fitted, evaluate(root / "model", root / "test").accuracy))
    picture = draw(root / "model", root / "eigenfaces.png").out
    page = report(root / "model", root / "report.html", test=root / "test").out
    accuracy = days[-1].accuracy
    return Demonstrated(str(directory), PEOPLE, test.n_images, days, accuracy, picture, page)


def _fresh(root: Path) -> Path:
    """Clear what an earlier demo left, and nothing else."""
    taken = [root / name for name in _OUTPUTS if (root / name).exists()]
    if taken and not (root / _MARK).exists():
        raise InputError(f"The demo would overwrite {taken[0]}. Give it a new folder.")
    for path in taken:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    root.mkdir(parents=True, exist_ok=True)
    (root / _MARK).touch()
    return root


def _write_faces(root: Path) -> None:
    folders = [name for name, count in FOLDERS.items() for _ in range(count)]
    pictures, people = synthetic_faces(PEOPLE, len(folders))
    for row, (picture, person) in enumerate(zip(pictures, people, strict=True)):
        number = row % len(folders)
        path = root / folders[number] / f"synthetic-{person + 1:02d}" / f"{number + 1:02d}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(path)
