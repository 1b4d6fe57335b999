"""Image files, prepared as a model's own images were."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from bigsub.dataset import ImageFormat
from bigsub.errors import InputError
from bigsub.notes import note
from bigsub.places import Location
from bigsub.sources import images
from bigsub.sources.containers import Directory, is_hidden
from bigsub.sources.image_files import MAX_FILE_BYTES


def probe_files(locations: Iterable[Location]) -> Iterator[Path]:
    """The files themselves, and the images in any folders."""
    for path in map(Path, locations):
        if not path.is_dir():
            yield path
            continue
        entries = (entry for entry in Directory(path).entries() if not is_hidden(entry.name))
        found = [Path(str(e.handle)) for e in entries if images.is_named_as_image(e.name)]
        if not found:
            raise InputError(f"{path} holds no image files.")
        yield from found


def read_probe(path: Path, stored: ImageFormat) -> np.ndarray:
    """One flat row."""
    if stored.white is None:
        raise InputError(
            "The model was fitted on values that run neither from 0 to 255 nor from 0 to 1, so "
            "image files cannot be compared with them. Give it arrays on its own scale."
        )
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise images.NoImageError
        image = images.decode(path.name, path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except images.NoImageError:
        raise InputError(f"{path} is not an image.") from None
    except images.BadImageError as error:
        raise InputError(f"{path} cannot be read: {error}.") from None

    size = f"{image.height}x{image.width}"
    if len(stored.shape) == 1:
        if image.height * image.width != stored.n_features:
            raise InputError(f"{path} is {size}, and the model takes {stored.n_features} pixels.")
    elif not stored.resize and (image.height, image.width) != stored.shape[:2]:
        note(f"{path} is {size}, so it was brought to the model's {stored.size}.")
        stored = replace(stored, resize="crop")
    return images.prepare(image, stored).ravel()
