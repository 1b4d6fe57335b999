"""The labels of image files: from their paths, from a table, or from files beside them."""

import json
import os
import re
from itertools import dropwhile

import numpy as np

from bigsub.data.labels import LABEL_HEADINGS, RULES, Labelling, labels_by_name
from bigsub.data.sheets import Sheet, plain, read_sheet
from bigsub.errors import InputError
from bigsub.ingestion.containers import Container, Entry, Listed, Tar
from bigsub.ingestion.decoding import could_be_image, is_named_as_image
from bigsub.ingestion.folders import people_in_folders
from bigsub.ingestion.selection import Listing
from bigsub.storage.text import TEXT, UNLABELLED, as_labels, canonical

MOST_LIST_COLUMNS = 4
_SHARD = re.compile(r".*\d{3}")
_KEYS = [plain(heading) for heading in ("cls", *LABEL_HEADINGS)]
#: Tried in order on a file's name without its extension.
_FILENAME_RULES = (
    re.compile(r"(.+?)[_ ]+\(?\d+\)?"),  # AJ_Cook_0001, Ann (2)
    re.compile(r"([^\W_]*\d)[_.-].*"),  # yaleB11_P00A+000E-20, subject01.glasses
    re.compile(r"(.+)[.-]\d+"),  # mary-jane-01
)


def labels_of_files(labelling: Labelling, names: np.ndarray, top_folder: str) -> np.ndarray:
    if labelling.pattern is not None:
        labels = [_by_pattern(name, labelling.pattern) for name in names]
    elif labelling.rule in (None, "folder", "parent"):
        labels = _by_folder(labelling.rule, names, top_folder)
    elif labelling.rule == "filename":
        labels = [label_in_filename(name) for name in names]
    elif labelling.rule == "none" or labelling.is_deferred:
        labels = [UNLABELLED] * len(names)
    else:
        sheet = read_sheet(labelling.file(", ".join(RULES)), spaced=True)
        return labels_by_name(sheet, names, labelling.column, top_folder)
    return np.array(labels, TEXT)


def labels_beside(container: Container, listing: Listing) -> tuple[list[Entry], np.ndarray | None]:
    """From KEY.cls for each KEY.jpg; or KEY.json, in a tar whose folders say nothing.

    Returns the entries that are left without those files, and their labels.
    """
    entries, every, is_tar = listing.entries, listing.every, isinstance(container, Tar)
    if not is_tar and not any(entry.name[-4:].lower() == ".cls" for entry in every):
        return entries, None
    pictures = {_key(entry.name) for entry in entries if is_named_as_image(entry.name)}
    is_flat = is_tar and len({key.rpartition("/")[0] for key in pictures}) == 1
    suffixes = (".cls", ".json") if is_flat else (".cls",)
    beside = [e for e in every if e.name.lower().endswith(suffixes) and _key(e.name) in pictures]
    labels = as_labels(np.array([_label_in(entry, container) for entry in beside], TEXT))
    found = {_key(e.name): label for e, label in zip(beside, labels.tolist(), strict=True) if label}
    # An archive can be named after its person, but a shard is not.
    is_shard = is_flat and _SHARD.fullmatch(container.name) and len(every) > len(pictures)
    if not found and not is_shard:
        return entries, None
    used = set(map(id, beside))
    entries = [entry for entry in entries if id(entry) not in used]
    return entries, np.array([found.get(_key(entry.name), UNLABELLED) for entry in entries], TEXT)


def listed_images(sheet: Sheet) -> Listed | None:
    """If the table is the paths of images, with no more than labels and a few remarks."""
    folder = sheet.path.local and sheet.path.local.parent

    def is_there(path: str) -> bool:
        # Unlike pathlib, it takes any text.
        return folder is not None and os.path.isfile(folder / path)  # noqa: PTH113

    for paths in map(sheet.column, range(sheet.width * (sheet.width <= MOST_LIST_COLUMNS))):
        if is_there(paths[-1]) or (sheet.width <= 2 and is_named_as_image(paths[-1])):
            if folder is None:
                raise InputError(
                    f"{sheet.path} lists images. Give it to `labels`, with their folder."
                )
            rows = dropwhile(lambda path: not (is_named_as_image(path) or is_there(path)), paths)
            return Listed(folder, list(filter(None, rows)))
    return None


def _key(name: str) -> str:
    return name.rpartition(".")[0]


def _label_in(entry: Entry, container: Container) -> object:
    try:
        if isinstance(fetched := container.fetch(entry), Exception):
            raise fetched
        content = fetched if isinstance(fetched, bytes) else fetched.read()
        value = content.strip() if entry.name.lower().endswith(".cls") else json.loads(content)
    except ValueError as error:
        raise InputError(
            f"{entry.name} cannot be read: {error}. Repair it, or give `labels`."
        ) from None
    if isinstance(value, dict):
        fields = {plain(key): item for key, item in value.items()}
        value = next((fields[key] for key in _KEYS if key in fields), None)
    return None if isinstance(value, dict | list) else value


def label_in_filename(name: str) -> str:
    filename = name.rpartition("/")[2]
    stem = filename.rpartition(".")[0] or filename
    return next((found[1] for rule in _FILENAME_RULES if (found := rule.fullmatch(stem))), stem)


def _by_pattern(name: str, pattern: str) -> str:
    """The first group of a match in the file's name; or in its path, if the pattern has a slash."""
    has_slash = "/" in re.sub(r"\[\^[^]]*\]", "", pattern)
    found = re.search(canonical(pattern), name if has_slash else name.rpartition("/")[2])
    return (found[1 if found.re.groups else 0] or UNLABELLED) if found else UNLABELLED


def _by_folder(rule: str | None, names: np.ndarray, top_folder: str) -> list[str]:
    homes = [name.rpartition("/")[0] for name in names]
    folders = {home: (top_folder, *filter(None, home.split("/"))) for home in set(homes)}
    people = {}
    if rule is None:
        with_images: set[str] = set()
        for home, name in zip(homes, names, strict=True):
            if home not in with_images and could_be_image(name):
                with_images.add(home)
        people = people_in_folders(folders[home] for home in with_images)
    labels = {
        home: above[-2:][0] if rule == "parent" else people.get(above, above[-1])
        for home, above in folders.items()
    }
    return [labels[home] for home in homes]
