"""Finding the faces in a photo with YuNet (Wu, Peng and Yu 2023), and aligning them."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from bigsub.data.pictures import BadImageError
from bigsub.errors import InputError, import_extra
from bigsub.ingestion.networks import loaded
from bigsub.storage.image_format import ImageFormat

#: Where ArcFace's crop has the eyes, the nose and the corners of the mouth, as x + iy.
TEMPLATE_SIDE = 112
TEMPLATE = np.array([38.29 + 51.7j, 73.53 + 51.5j, 56.03 + 71.74j, 41.55 + 92.37j, 70.73 + 92.2j])
LEAST_SCORE = 0.6
#: YuNet sees faces of about 15 to 300 pixels. So a photo is scaled to the first size for large
#: faces, with a margin for those that fill it; and for small ones, to one that keeps more of it.
SIDES, FILLED, MOST_REDUCTION = (160, 320, 480, 640, 960), 0.8, 1.6
MOST_FACES = 200
#: The landmarks are found again in a view of this size, with the face upright and at this scale.
VIEW_SIDE, VIEW_SCALE = 128, 0.7
#: YuNet sees only half of a head's tilt. So it looks again until that adds less than this angle.
MOST_VIEWS, SETTLED = 5, np.radians(1.5)


class NoFaceError(BadImageError):
    """A photo in which the detector finds none."""


@dataclass(frozen=True)
class Face:
    #: Its left, top, width and height in the upright photo.
    box: tuple[int, int, int, int]
    #: As x + iy, counted from the centre of the first pixel.
    landmarks: np.ndarray


def find_faces(photo: Image.Image, stored: ImageFormat) -> list[Face]:
    """The main one comes first: that is the largest, unless it is far more to one side."""
    detector, longest = _detector(stored), max(photo.size)
    most = next((side for side in SIDES if longest <= MOST_REDUCTION * side), SIDES[-1])
    larger = [(most, most / longest)] * (most > SIDES[0])
    seen, small = list[tuple[float, np.ndarray]](), photo
    for side, scale in [*larger, (SIDES[0], FILLED * SIDES[0] / longest)]:
        size = max(round(photo.width * scale), 1), max(round(photo.height * scale), 1)
        small = small.resize(size, Image.Resampling.BILINEAR, reducing_gap=2)
        canvas, corner = Image.new("RGB", (side, side)), (side - np.array(size)) // 2
        canvas.paste(small, tuple(corner))
        scores, points = detector.detect(np.asarray(canvas))
        points = (points - corner + 0.5) * np.divide(photo.size, size) - 0.5
        seen += zip(scores, points @ [1, 1j], strict=True)

    faces: list[Face] = []
    for _, points in sorted(seen, key=lambda found: -found[0]):
        if not any(_holds(face.box, points[2:].mean()) for face in faces):
            low, high = (
                np.rint([p.real, p.imag]).clip(0, photo.size).astype(int) for p in points[:2]
            )
            if (high > low).all():
                faces.append(Face(tuple(np.r_[low, high - low].tolist()), points[2:]))

    def prominence(face: Face) -> float:
        middle = complex(*photo.size) / 2
        aside = abs(face.landmarks.mean() - middle) / abs(middle)
        return float(np.sqrt(face.box[2] * face.box[3]) * (1 - 0.75 * aside))

    return sorted(faces, key=prominence, reverse=True)


def main_face(photo: Image.Image, stored: ImageFormat) -> Image.Image:
    if not (faces := find_faces(photo, stored)):
        raise NoFaceError("no face was found in it")
    return cropped(photo, faces[0], stored)


def cropped(photo: Image.Image, face: Face, stored: ImageFormat) -> Image.Image:
    """By the similarity that best maps the landmarks to the template."""
    height, width = stored.shape[:2]
    template = _template(complex(width, height), height / TEMPLATE_SIDE)
    landmarks = face.landmarks
    for _ in range(MOST_VIEWS):
        before, landmarks = landmarks, _refined(photo, landmarks, _detector(stored))
        if abs(np.angle(_similarity(before, landmarks)[0])) < SETTLED:
            break
    return _warped(photo, *_similarity(template, landmarks), (width, height))


def _refined(photo: Image.Image, landmarks: np.ndarray, detector: "_Detector") -> np.ndarray:
    """The mean of those in a close view and in its mirror image, whatever the photo's size."""
    template = _template(VIEW_SIDE * (1 + 1j), VIEW_SCALE)
    factor, offset = _similarity(template, landmarks)
    view = np.asarray(_warped(photo, factor, offset, (VIEW_SIDE, VIEW_SIDE)).convert("RGB"))
    plain, mirrored = (detector.detect(v)[1][:, 2:] @ [1, 1j] for v in (view, view[:, ::-1]))
    found = np.vstack([plain, VIEW_SIDE - 1 - mirrored[:, [1, 0, 2, 4, 3]].conj()])
    found = found[np.abs(found - template).mean(axis=1) < VIEW_SIDE / 8]
    return factor * found.mean(axis=0) + offset if len(found) else landmarks


def _template(size: complex, scale: float) -> np.ndarray:
    return (TEMPLATE - TEMPLATE_SIDE * (1 + 1j) / 2) * scale + size / 2


def _similarity(points: np.ndarray, targets: np.ndarray) -> tuple[complex, complex]:
    """The a and b for which a * points + b is nearest to the targets."""
    centred = points - points.mean()
    factor = np.vdot(centred, targets) / np.vdot(centred, centred)
    return factor, targets.mean() - factor * points.mean()


def _warped(
    photo: Image.Image, factor: complex, offset: complex, size: tuple[int, int]
) -> Image.Image:
    """Its pixel p is the photo's at factor * p + offset, or black."""
    cv2 = import_extra("cv2", "photos", "Finding faces")
    # Sampling does not smooth, so a large face is reduced first.
    step = max(int(abs(factor) + 0.25), 1)
    corners = factor * np.array([0, size[0], size[1] * 1j, complex(*size)]) + offset
    xy = np.column_stack([corners.real, corners.imag])
    low = np.clip(xy.min(axis=0) - 3 * step, 0, np.subtract(photo.size, 1)).astype(int)
    high = np.clip(xy.max(axis=0) + 3 * step, low + 1, photo.size).astype(int)
    region = photo.crop((*low, *high)).convert("L" if photo.mode in "LF" else "RGB").reduce(step)
    a, b = factor / step, (offset - complex(*low) + 0.5 + 0.5j) / step - 0.5 - 0.5j
    matrix = np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return Image.fromarray(cv2.warpAffine(np.asarray(region), matrix, size, flags=flags))


def _holds(box: tuple[int, int, int, int], point: complex) -> bool:
    return 0 <= point.real - box[0] <= box[2] and 0 <= point.imag - box[1] <= box[3]


def _detector(stored: ImageFormat) -> "_Detector":
    assert stored.detector
    return loaded(stored.detector, _Detector)


class _Detector:
    """One network for each size of square, as changing the size takes longer than detecting."""

    def __init__(self, content: bytes) -> None:
        self._content, self._lock = np.frombuffer(content, np.uint8), threading.Lock()
        self._cv2, self._by_side = import_extra("cv2", "photos", "Finding faces"), dict[int, Any]()
        try:
            self.detect(np.zeros((VIEW_SIDE, VIEW_SIDE, 3), np.uint8))
        except self._cv2.error:
            raise InputError("is not a YuNet face detector that OpenCV can run.") from None

    def detect(self, square: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each face's score, and (faces, 7, 2) points: its box's corners, and its landmarks."""
        with self._lock:
            network = self._by_side.get(len(square)) or self._network(len(square))
            found = network.detect(np.ascontiguousarray(square[..., ::-1]))[1]
        found = np.empty((0, 15)) if found is None else found[:MOST_FACES].astype(np.float64)
        found = found[np.isfinite(found).all(axis=1)]
        found[:, 2:4] += found[:, :2]
        return found[:, 14], found[:, :14].reshape(-1, 7, 2)

    def _network(self, side: int) -> Any:
        # OpenCV 5 prints a warning about a default of its own.
        logging, nothing = self._cv2.utils.logging, np.empty(0, np.uint8)
        level = logging.setLogLevel(logging.LOG_LEVEL_SILENT)
        try:
            self._by_side[side] = self._cv2.FaceDetectorYN.create(
                "onnx", self._content, nothing, (side, side), LEAST_SCORE
            )
        finally:
            logging.setLogLevel(level)
        return self._by_side[side]
