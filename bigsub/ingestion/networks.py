"""The files of neural networks. A store knows each by its hash, and never runs another."""

import hashlib
import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from bigsub.errors import InputError, import_extra
from bigsub.storage.image_format import Network
from bigsub.storage.local import Local
from bigsub.storage.locations import place
from bigsub.storage.place import Location

T = TypeVar("T")

#: Names a folder that has the networks, where they no longer are at their recorded paths.
FOLDER_VARIABLE = "BIGSUB_NETWORKS"
#: Names the detector for new stores, where none can be fetched.
DETECTOR_VARIABLE = "BIGSUB_DETECTOR"
YUNET_REPOSITORY, YUNET_FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
YUNET_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
#: The format itself holds no more.
MOST_BYTES = 2 << 30


def network_at(location: Location) -> Network:
    if not (path := place(location).local) or not path.is_file():
        raise InputError(f"There is no file {location} on this machine.")
    return Network(hashlib.sha256(_read(path)).hexdigest(), str(path.absolute()))


def usual_detector() -> Network:
    """YuNet from its makers, which is fetched once and then found in Hugging Face's cache."""
    if own := os.environ.get(DETECTOR_VARIABLE):
        return network_at(own)
    hub = import_extra("huggingface_hub", "photos", "Finding faces")
    try:
        cached = hub.try_to_load_from_cache(YUNET_REPOSITORY, YUNET_FILE)
        path = (
            cached
            if isinstance(cached, str)
            else hub.hf_hub_download(YUNET_REPOSITORY, YUNET_FILE, token=False)
        )
    # Its errors differ with the library that it fetches by.
    except Exception as error:
        raise InputError(
            f"The face detector could not be fetched. Get {YUNET_FILE} from the Hugging Face "
            f"repository {YUNET_REPOSITORY}, and give it as `detector`."
        ) from error
    if (network := network_at(path)).sha256 != YUNET_SHA256:
        raise InputError(f"{path} is not the published face detector. Delete it, and try again.")
    return network


def loaded(network: Network, build: Callable[[bytes], T]) -> T:
    """What `build` makes of the file's content, which is kept while the file stays as it is."""
    path = _found(network)
    return _built(path, Local(path).stamp(), network.sha256, build)


def _found(network: Network) -> Path:
    recorded, folder = Path(network.path), os.environ.get(FOLDER_VARIABLE)
    for path in (*([Path(folder, recorded.name)] if folder else []), recorded):
        if path.is_file():
            return path
    if network.sha256 == YUNET_SHA256:
        return Path(usual_detector().path)
    raise InputError(
        f"The images were prepared with {recorded}, which is gone. Put it back, or set "
        f"{FOLDER_VARIABLE} to a folder that has {recorded.name}."
    )


@lru_cache(maxsize=4)
def _built(path: Path, stamp: str, sha256: str, build: Callable[[bytes], Any]) -> Any:
    if hashlib.sha256(content := _read(path)).hexdigest() != sha256:
        raise InputError(
            f"{path} has changed since the images were prepared with it, so its results cannot be "
            "compared with theirs. Put the old file back, or ingest all photos into a new store."
        )
    try:
        return build(content)
    except InputError as error:
        raise InputError(f"{path} {error}") from None


def _read(path: Path) -> bytes:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than 2 GiB, and so is no .onnx file.")
    return path.read_bytes()
