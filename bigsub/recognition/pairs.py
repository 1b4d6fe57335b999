"""Pairs of images for verification: LFW's lists in either form, or a table."""

import re
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from bigsub.data.links import read_links
from bigsub.data.names import NameIndex
from bigsub.data.sheets import as_text
from bigsub.errors import InputError
from bigsub.ingestion.containers import open_container
from bigsub.storage.place import Place

FOLDS = 10
_LIST = re.compile(r"(?:^|/)(\d+)_test_(same|diff)\.txt$")
#: A name and two numbers, or a name and a number twice.
_LFW_PAIR = re.compile(r"(\S+) (\d+) (?:(\S*\D\S*) )?(\d+)")


@dataclass(frozen=True)
class Pairs:
    #: (pairs, 2) positions among the images.
    rows: np.ndarray
    same: np.ndarray
    folds: np.ndarray


def read_pairs(path: Place, names: np.ndarray) -> Pairs:
    if not path.exists():
        raise InputError(f"There is no {path}.")
    if path.is_dir() or path.name.lower().endswith((".zip", ".tar", ".tgz", ".tar.gz")):
        return _found(path, _listed(path), names)
    lines = [
        " ".join(re.findall(r'[^\s,;"]+', line)) for line in as_text(path.read(), path).splitlines()
    ]
    last = _LFW_PAIR.fullmatch(next(filter(None, reversed(lines)), ""))
    # A table of links can look the same, if the images are named by numbers.
    if last and not last[1].isdigit():
        return _found(path, _numbered(path, lines), names)
    rows, same = read_links(path, names)
    return Pairs(rows, same, _dealt(same))


def _listed(path: Place) -> list[tuple[str, str, bool, int]]:
    """From files such as lists/01_test_same.txt."""
    pairs = []
    with ExitStack() as resources:
        container = open_container(path, resources)
        for entry in container.entries():
            if found := _LIST.search(entry.name):
                fetched = container.fetch(entry)
                if isinstance(fetched, Exception):
                    raise InputError(f"{entry.name} in {path} cannot be read: {fetched}.")
                content = fetched if isinstance(fetched, bytes) else fetched.read()
                words = as_text(content, entry.name).split()
                if len(words) % 2:
                    raise InputError(f"{entry.name} in {path} needs two names on each line.")
                kind = found[2] == "same", int(found[1])
                pairs += [
                    (one, other, *kind) for one, other in zip(words[::2], words[1::2], strict=True)
                ]
    if not pairs:
        raise InputError(f"{path} holds no lists of pairs, such as lists/01_test_same.txt.")
    return pairs


def _numbered(path: Place, lines: list[str]) -> list[tuple[str, str, bool, int]]:
    """From LFW's pairs.txt, or the same as CSV."""
    pairs: list[tuple[str, str, bool, int]] = []
    for number, line in enumerate(lines, 1):
        if found := _LFW_PAIR.fullmatch(line):
            one, other = f"{found[1]}_{found[2]:0>4}", f"{found[3] or found[1]}_{found[4]:0>4}"
            pairs.append((one, other, not found[3], 0))
        elif line and pairs:
            raise InputError(f"Line {number} of {path} is not a pair in LFW's format.")
    # Each fold has its pairs of one person, and then those of two.
    same = np.array([pair[2] for pair in pairs])
    folds = np.cumsum(np.diff(same.astype(int), prepend=same[0]) > 0)
    sizes = np.bincount(2 * folds + same)
    folds = folds if len(sizes) > 2 and len(set(sizes)) == 1 and sizes[0] > 1 else _dealt(same)
    return [(*pair[:3], fold) for pair, fold in zip(pairs, folds.tolist(), strict=True)]


def _found(path: Place, pairs: list[tuple[str, str, bool, int]], names: np.ndarray) -> Pairs:
    index = NameIndex(names)
    rows = np.array([[index.find(name) for name in pair[:2]] for pair in pairs])
    for pair, end in np.argwhere(rows < 0)[:1]:
        raise InputError(
            f"{path} names {pairs[pair][end]}, and the data has no such image, or several."
        )
    return Pairs(rows, np.array([pair[2] for pair in pairs]), np.array([pair[3] for pair in pairs]))


def _dealt(same: np.ndarray) -> np.ndarray:
    """Folds with as many pairs of each kind."""
    return np.where(same, np.cumsum(same), np.cumsum(~same)) % FOLDS
