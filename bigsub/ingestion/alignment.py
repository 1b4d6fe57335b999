"""Bringing the eyes and the mouth to fixed places, as the first paper does."""

import math
import re
from dataclasses import replace

import numpy as np
from PIL import Image

from bigsub.data.names import AMBIGUOUS, finder
from bigsub.data.pictures import BadImageError
from bigsub.data.sheets import Sheet, plain, read_sheet
from bigsub.errors import InputError
from bigsub.ingestion.numbers import is_number, read_numbers
from bigsub.storage.place import Place

#: Where the eyes and the mouth go, as (x, y) shares of the width and the height.
TARGETS = np.array([[0.3, 0.4], [0.7, 0.4], [0.5, 0.76]])
USUAL_SIZE = (112, 92)
_PARTS = (
    "(?:left|l)(?:eye|e)?|eye(?:left|l|1)",
    "(?:right|r)(?:eye|e)?|eye(?:right|r|2)",
    "(?:left|right|l|r)?mouth(?:left|right|l|r|cent(?:er|re))?|m",
)


def read_positions(path: Place, names: np.ndarray, top: str = "") -> np.ndarray:
    """(images, 3, 2): each image's eyes and mouth as (x, y), or NaN if the file has none."""
    sheet = read_sheet(path, spaced=True)
    index = finder(names, top, sheet.cells())
    found = [np.array([index.find(cell) for cell in sheet.column(c)]) for c in range(sheet.width)]
    name_column = max(range(sheet.width), key=lambda c: len(set(found[c][found[c] >= 0])))
    if not (found[name_column] >= 0).any():
        raise InputError(f"{path} names none of the images, such as {''.join(names[:1])}.")
    start = next((n for n, row in enumerate(sheet.rows) if sum(map(is_number, row.cells)) > 1), 0)
    groups, body = _columns(sheet, start, name_column), sheet.below(start - 1)
    used = sorted({column for group in groups for column in group})
    values = read_numbers(body, used)
    points = np.column_stack([values[:, np.searchsorted(used, g)].mean(axis=1) for g in groups])

    positions = np.full((len(names), 6), np.nan)
    for row, image, point in zip(body.rows, found[name_column][start:], points, strict=True):
        where = f"Line {row.line} of {path}"
        if image == AMBIGUOUS:
            raise InputError(f"{where}: several images are called {row.cells[name_column]}.")
        if image >= 0:
            if np.abs(positions[image] - point).max() > 0:
                raise InputError(f"{where} gives {names[image]} a second face. Keep one line.")
            positions[image] = point
    return positions.reshape(-1, 3, 2)


def aligned(image: Image.Image, points: np.ndarray, size: tuple[int, ...]) -> Image.Image:
    if not np.isfinite(points).all():
        raise BadImageError("the `align` file does not give its eyes and mouth")
    if points.min() < 0 or (points > image.size).any():
        raise BadImageError(
            f"its eyes or mouth lie outside its {image.height}x{image.width} pixels"
        )
    height, width = size[:2]
    targets = np.column_stack([TARGETS * (width, height), np.ones(3)])
    # Positions count pixels from the centre of the first, and Pillow from its corner.
    matrix = np.linalg.solve(targets, points + 0.5).T
    # Files differ in which eye they call the left one. No face is to be mirrored.
    if np.linalg.det(matrix[:, :2]) < 0:
        matrix = np.linalg.solve(targets, points[[1, 0, 2]] + 0.5).T
    most, least = np.linalg.svd(matrix[:, :2], compute_uv=False)
    if most > 10 * least or most * width < 4:
        raise BadImageError("its eyes and mouth lie in one line or point. Give positions in pixels")
    # An affine map samples without smoothing, so it draws large, and that is then reduced.
    over = min(math.ceil(most), math.isqrt((1 << 24) // (height * width)))
    matrix[:, :2] /= over
    large = image.transform(
        (width * over, height * over),
        Image.Transform.AFFINE,
        matrix.ravel().tolist(),
        Image.Resampling.BICUBIC,
    )
    return large.reduce(over)


def _columns(sheet: Sheet, start: int, name_column: int) -> list[list[int]]:
    """For each of six coordinates, the columns whose mean it is: a mouth has two corners."""
    headings = [plain(cell) for cell in sheet.rows[start - 1].cells] if start else []
    if headings and not headings[-1] and name_column == 0:
        # A header may have no heading for the names.
        headings = ["", *headings[:-1]]

    def headed(part: str, axis: str) -> list[int]:
        form = re.compile(rf"(?:{part})\.?{axis}|{axis}\.?(?:{part})")
        return [column for column, heading in enumerate(headings) if form.fullmatch(heading)]

    groups = [headed(part, axis) for part in _PARTS for axis in "xy"]
    if all(groups):
        return groups
    cells = sheet.rows[start].cells
    numbers = [c for c, cell in enumerate(cells) if c != name_column and is_number(cell)]
    # Headings that are not understood may stand for any order.
    said = "".join(headings[column] for column in numbers) if headings else ""
    if len(numbers) == 10 and not re.search("[a-w]", said):
        return _of_five(sheet.below(start - 1), numbers)
    if len(numbers) != 6 or said not in ("", "x1y1x2y2x3y3"):
        raise InputError(
            f"{sheet.path} needs these headings, or none and this order: name, left_eye_x, "
            "left_eye_y, right_eye_x, right_eye_y, mouth_x, mouth_y. Or give five landmarks: the "
            "eyes, the nose and the corners of the mouth."
        )
    return [[column] for column in numbers]


def _of_five(body: Sheet, numbers: list[int]) -> list[list[int]]:
    """The eyes, the nose and the mouth's corners: as five pairs, or as all x and then all y."""
    values = read_numbers(replace(body, rows=body.rows[:1000]), numbers)

    def misfit(order: np.ndarray) -> float:
        """The mouth is about as wide as the eyes are apart, and parallel to them."""
        eyes, mouth = (values[:, order[b]] - values[:, order[a]] for a, b in ((0, 1), (3, 4)))
        return float(np.nanmedian(np.hypot(*(eyes - mouth).T) / np.hypot(*eyes.T).clip(1e-9)))

    orders = np.arange(10).reshape(5, 2), np.arange(10).reshape(2, 5).T
    columns = np.array(numbers)[min(orders, key=misfit)]
    return [columns[points, axis].tolist() for points in ([0], [1], [3, 4]) for axis in (0, 1)]
