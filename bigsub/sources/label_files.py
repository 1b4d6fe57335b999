"""Labels that come with the images: beside each in a WebDataset shard, or in a list of them."""

from __future__ import annotations

import json
import os
import re
from itertools import dropwhile
from pathlib import Path

import numpy as np

from bigsub.dataset import TEXT, UNLABELLED, as_labels
from bigsub.errors import InputError
from bigsub.sources.cells import Sheet, plain
from bigsub.sources.containers import Container, Entry, Listed, Tar
from bigsub.sources.images import is_named_as_image
from bigsub.sources.labels import LABEL_HEADINGS

MOST_LIST_COLUMNS = 4
_SHARD = re.compile(r".*\d{3}")
_KEYS = [plain(heading) for heading in ("cls", *LABEL_HEADINGS)]


def labels_beside(
    container: Container, entries: list[Entry], names: np.ndarray
) -> np.ndarray | None:
    """From KEY.cls for each KEY.jpg; or KEY.json, in a tar whose folders say nothing."""
    pictures = {_key(name) for name in names if is_named_as_image(name)}
    is_flat = isinstance(container, Tar) and len({key.rpartition("/")[0] for key in pictures}) == 1
    suffixes = (".cls", ".json") if is_flat else (".cls",)
    beside = (e for e in entries if e.name.lower().endswith(suffixes) and _key(e.name) in pictures)
    found = {_key(entry.name): label for entry in beside if (label := _label_in(entry, container))}
    # An archive can be named after its person, but a shard is not.
    if not found and not (
        is_flat and _SHARD.fullmatch(container.name) and len(entries) > len(pictures)
    ):
        return None
    return np.array([found.get(_key(name), UNLABELLED) for name in names], TEXT)


def listed_images(sheet: Sheet) -> Listed | None:
    """If the table is the paths of images, with no more than labels and a few remarks."""
    folder = sheet.path.parent if isinstance(sheet.path, Path) else None

    def is_there(path: str) -> bool:
        # Unlike pathlib, it takes any text.
        return folder is not None and os.path.isfile(folder / path)  # noqa: PTH113

    for paths in map(sheet.column, range(sheet.width * (sheet.width <= MOST_LIST_COLUMNS))):
        if is_there(paths[-1]) or (sheet.width <= 2 and is_named_as_image(paths[-1])):
            if folder is None:
                raise InputError(
                    f"{sheet.path} lists images. Give it to --labels, with their folder."
                )
            rows = dropwhile(lambda path: not (is_named_as_image(path) or is_there(path)), paths)
            return Listed(folder, list(filter(None, rows)))
    return None


def _key(name: str) -> str:
    return name.rpartition(".")[0]


def _label_in(entry: Entry, container: Container) -> str:
    try:
        if isinstance(fetched := container.fetch(entry), Exception):
            raise fetched
        content = fetched if isinstance(fetched, bytes) else fetched.read_bytes()
        value = content.strip() if entry.name.lower().endswith(".cls") else json.loads(content)
    except ValueError as error:
        raise InputError(
            f"{entry.name} cannot be read: {error}. Repair it, or give --labels."
        ) from None
    if isinstance(value, dict):
        fields = {plain(key): item for key, item in value.items()}
        value = next((fields[key] for key in _KEYS if key in fields), None)
    return UNLABELLED if isinstance(value, dict | list) else as_labels(np.array([value], TEXT))[0]
