"""Labels that come with the images: beside each in a WebDataset shard, or in a list of them."""

from __future__ import annotations

from pathlib import Path

import msgspec
import numpy as np

from bigsub.dataset import TEXT, UNLABELLED, as_labels
from bigsub.errors import InputError
from bigsub.sources.cells import Sheet, plain
from bigsub.sources.containers import Container, Entry, Listed, Tar
from bigsub.sources.images import is_named_as_image
from bigsub.sources.labels import LABEL_HEADINGS

_KEYS = [plain(heading) for heading in ("cls", *LABEL_HEADINGS)]


def labels_beside(
    container: Container, entries: list[Entry], names: np.ndarray
) -> np.ndarray | None:
    """From KEY.cls, or in a tar KEY.json, for each KEY.jpg. None if these are no such samples."""
    keys = {_key(name) for name in names if is_named_as_image(name)}
    suffixes = (".cls", ".json", ".txt") if isinstance(container, Tar) else (".cls",)
    beside = [e for e in entries if e.name.lower().endswith(suffixes) and _key(e.name) in keys]
    found: dict[str, str] = {}
    for entry in beside:
        if label := _label_in(entry, container):
            found[_key(entry.name)] = label
    # A shard's name is no label, but the folders within it can be.
    if not found and (not beside or any("/" in key for key in keys)):
        return None
    return np.array([found.get(_key(name), UNLABELLED) for name in names], TEXT)


def listed_images(sheet: Sheet) -> Listed | None:
    """If the table is no more than the paths of images, with or without their labels."""
    if sheet.width > 2:
        return None
    folder = sheet.path.parent if isinstance(sheet.path, Path) else None
    for paths in map(sheet.column, range(sheet.width)):
        if is_named_as_image(paths[-1]) or (folder and (folder / paths[-1]).is_file()):
            if folder is None:
                raise InputError(
                    f"{sheet.path} lists images. Give it to --labels, with their folder."
                )
            has_heading = not (is_named_as_image(paths[0]) or (folder / paths[0]).is_file())
            return Listed(folder, [path for path in paths[has_heading:] if path])
    return None


def _key(name: str) -> str:
    folder, slash, file = name.rpartition("/")
    return folder + slash + file.partition(".")[0]


def _label_in(entry: Entry, container: Container) -> str:
    if entry.name.lower().endswith(".txt"):
        return UNLABELLED
    try:
        if isinstance(fetched := container.fetch(entry), Exception):
            raise fetched
        content = fetched if isinstance(fetched, bytes) else fetched.read_bytes()
        value = (
            content.strip() if entry.name.lower().endswith(".cls") else msgspec.json.decode(content)
        )
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(
            f"{entry.name} cannot be read: {error}. Repair it, or give --labels."
        ) from None
    if isinstance(value, dict):
        fields = {plain(key): item for key, item in value.items()}
        value = next((fields[key] for key in _KEYS if key in fields), None)
    return UNLABELLED if isinstance(value, dict | list) else as_labels(np.array([value], TEXT))[0]
