"""Descriptors, which a store can hold in the place of pixels."""

import re

import numpy as np
from PIL import Image

from bigsub.errors import InputError, import_extra
from bigsub.ingestion import lbp
from bigsub.ingestion.embedding import Embedder, usual_range
from bigsub.ingestion.networks import loaded
from bigsub.messages import note
from bigsub.storage.image_format import Descriptor, ImageFormat, Network

#: The left, top, right and bottom of the face within a detected crop, whose rim is mostly scenery.
INNER_FACE = np.array([12, 12, 100, 106]) / 112


def described_format(
    picture: ImageFormat, network: Network | None, channels: str | None, input_range: str | None
) -> ImageFormat:
    """Of the network's embeddings of such pictures, or with none, of their local textures."""
    if network is None:
        return ImageFormat((lbp.N_FEATURES,), "uint8", white=None, descriptor=Descriptor(picture))
    if input_range is None:
        import_extra("onnx", "photos", "Without `input_range`, a network")
    low, high = parse_range(input_range) if input_range else loaded(network, usual_range)
    descriptor = Descriptor(picture, network, channels == "bgr", (low, high))
    if input_range is None:
        note(
            f"The network is given {(channels or 'rgb').upper()} pixels from {low:g} to {high:g}. "
            "If it expects others, make a new store with `channels` and `input_range`."
        )
    shape = (loaded(network, Embedder).n_features,)
    return ImageFormat(shape, "float32", white=None, descriptor=descriptor)


def parse_range(text: str) -> tuple[float, float]:
    number = r"\s*([-+]?\d*\.?\d+)\s*"
    found = re.fullmatch(rf"{number}(?::|\.\.|to){number}", str(text).replace("−", "-"))
    if not found or float(found[1]) == float(found[2]):
        raise InputError(
            f"`input_range` takes the values of black and white, such as 0:255, not {text!r}."
        )
    return float(found[1]), float(found[2])


def describe(pixels: np.ndarray, stored: ImageFormat) -> np.ndarray:
    """The row that a store holds for a picture of the format `stored.picture`."""
    if (descriptor := stored.descriptor) is None:
        return pixels
    if descriptor.network is None:
        face = Image.fromarray(pixels)
        box = tuple(INNER_FACE * np.tile(face.size, 2)) if descriptor.picture.detector else None
        return lbp.lbp(np.asarray(face.resize((lbp.SIDE,) * 2, Image.Resampling.BICUBIC, box)))
    low, high = descriptor.input_range
    ordered = pixels[..., ::-1] if descriptor.is_bgr and pixels.ndim == 3 else pixels
    return loaded(descriptor.network, Embedder)(low + ordered * ((high - low) / 255))


def thumbnail(pixels: np.ndarray, stored: ImageFormat) -> np.ndarray:
    """What a store keeps beside a descriptor, so that there is a face to show."""
    size = list(stored.thumbnail.shape[::-1])
    return np.asarray(Image.fromarray(pixels).convert("L").resize(size, Image.Resampling.BILINEAR))


def no_thumbnails(count: int, stored: ImageFormat) -> np.ndarray:
    """Black ones, or of no pixels if the store keeps none."""
    return np.zeros((count, *(stored.thumbnail.shape if stored.descriptor else (0,))), np.uint8)
