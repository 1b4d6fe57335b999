"""The format of a store: chosen by the options of its first ingest, and kept for all later ones."""

from dataclasses import replace
from typing import Literal

from bigsub.data.conform import preparation
from bigsub.errors import InputError
from bigsub.ingestion import alignment, lbp
from bigsub.ingestion.describing import described_format, parse_range
from bigsub.ingestion.detection import TEMPLATE_SIDE
from bigsub.ingestion.embedding import Embedder
from bigsub.ingestion.networks import loaded, network_at, usual_detector
from bigsub.ingestion.reading import Reading, parse_size
from bigsub.storage.image_format import MAX_PIXELS, ImageFormat, Network
from bigsub.storage.locations import place
from bigsub.storage.place import Location, Place


def new_format(reading: Reading, name: str, first: ImageFormat) -> ImageFormat:
    """The format of a new store whose first image is `name`."""
    if reading.features in (None, "pixels"):
        return _new_picture(reading, name, first)
    network = network_at(reading.features) if reading.has_network else None
    if network and (reading.size or reading.color):
        raise InputError("A network has its own size and colours. Leave out `size` and `color`.")
    if reading.color:
        raise InputError("Local textures are of grey images. Leave out `color`.")
    shape = loaded(network, Embedder).shape if network else (lbp.SIDE, lbp.SIDE)
    if network or not (reading.size or reading.finds_faces or reading.align):
        reading = replace(reading, size=(shape[0], shape[1]), stretch=True, color=len(shape) > 2)
    picture = _new_picture(reading, name, first)
    return described_format(picture, network, reading.channels, reading.input_range)


def continued_format(reading: Reading, stored: ImageFormat, store: Place) -> ImageFormat:
    """Options may repeat what the store has. Its networks may have moved."""
    picture, descriptor = _continued_picture(reading, stored.picture, store), stored.descriptor
    network = descriptor.network if descriptor else None
    if reading.has_network and descriptor and network:
        network = _same(reading.features, network, store)
        if reading.channels not in (None, "bgr" if descriptor.is_bgr else "rgb") or (
            reading.input_range and parse_range(reading.input_range) != descriptor.input_range
        ):
            raise InputError(
                f"The network of {store} was given other `channels` or another `input_range`. "
                "Leave those out, or make a new store."
            )
    elif reading.features not in (None, stored.features):
        raise InputError(f"{store} holds {preparation(stored)}. Leave out `features`.")
    if descriptor is None:
        return picture
    return replace(stored, descriptor=replace(descriptor, picture=picture, network=network))


def _new_picture(reading: Reading, name: str, first: ImageFormat) -> ImageFormat:
    channels = (3,) if reading.color else ()
    is_redrawn = reading.size or reading.equalize or reading.align or reading.finds_faces
    if not is_redrawn and first.shape[2:] == channels:
        stored = first
    elif len(first.shape) == 1:
        raise InputError(f"The rows of {name} are flat. Give their `shape` too.")
    elif first.white is None:
        raise InputError(
            f"The values of {name} run neither from 0 to 255 nor from 0 to 1, so they cannot "
            "be resized, equalised or made grey. Scale them to one of those ranges."
        )
    elif reading.finds_faces:
        detector = network_at(reading.detector) if reading.detector else usual_detector()
        shape = parse_size(reading.size or TEMPLATE_SIDE) + channels
        stored = ImageFormat(shape, "uint8", equalize=reading.equalize, detector=detector)
    else:
        usual = alignment.USUAL_SIZE if reading.align else first.shape[:2]
        size = parse_size(reading.size) if reading.size else usual
        resize = _resize(reading) if reading.size else None
        stored = ImageFormat(
            size + channels, "uint8", resize, reading.equalize, aligned=bool(reading.align)
        )
    if len(stored.shape) > 1 and stored.shape[0] * stored.shape[1] > MAX_PIXELS:
        raise InputError(
            f"{name} is {first.size} pixels, and the limit is 1024x1024. "
            "Give a smaller `size`, such as 112x92, or `detect` to crop the faces from photos."
        )
    return stored


def _continued_picture(reading: Reading, stored: ImageFormat, store: Place) -> ImageFormat:
    for given, held, option, what in [
        (reading.equalize, stored.equalize, "`equalize`", "not equalised"),
        (reading.color, len(stored.shape) == 3, "`color`", "grey"),
        (reading.align, stored.aligned, "`align`", "not aligned"),
        (reading.finds_faces, stored.detector, "`detect`", "not cropped from photos"),
        (reading.stretch, stored.resize != "crop", "`stretch`", "cropped"),
    ]:
        if given and not held:
            raise InputError(f"The images of {store} are {what}. Leave out {option}.")
    if stored.aligned and not reading.align:
        raise InputError(f"The images of {store} are aligned. Give `align` for these too.")
    if reading.detector and stored.detector:
        detector = _same(reading.detector, stored.detector, store)
        stored = replace(stored, detector=detector)
    if reading.size is not None and parse_size(reading.size) != stored.shape[:2]:
        raise InputError(f"The images of {store} are {stored.size}. Give that as `size`.")
    if reading.size is None or stored.detector:
        return stored
    return replace(stored, resize=stored.resize or _resize(reading))


def _same(location: Location, held: Network, store: Place) -> Network:
    """A job may still name the place from which the network has since been moved."""
    if not place(location).exists() and place(location).name == place(held.path).name:
        return held
    if (given := network_at(location)) != held:
        raise InputError(
            f"{given.path} is not the network with which the images of {store} were prepared, or "
            "it has changed since. Give the old file, or ingest all photos into a new store."
        )
    return given


def _resize(reading: Reading) -> Literal["crop", "stretch"]:
    return "stretch" if reading.stretch else "crop"
