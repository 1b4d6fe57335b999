"""Output files, which appear whole or not at all and never replace an input."""

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bigsub.errors import InputError
from bigsub.storage.access import PRIVATE, Access, sync
from bigsub.storage.locations import place
from bigsub.storage.place import Location


def check_output(
    out: Location, suffixes: Iterable[str], overwrite: bool, inputs: Iterable[Location] = ()
) -> Path:
    if not (path := place(out).local):
        raise InputError(f"{out} must be a file on this machine. Copy it to the bucket afterwards.")
    if path.suffix.lower() not in (suffixes := list(suffixes)):
        raise InputError(f"The name of {out} must end in one of {', '.join(suffixes)}.")
    check_apart(path, inputs)
    if path.exists() and not overwrite:
        raise InputError(f"{out} exists. Give another name, or `overwrite`.")
    if path.is_dir() and not (path / "zarr.json").exists():
        raise InputError(f"{out} is a folder that bigsub did not write. Give another name.")
    return path


def check_apart(out: Path, inputs: Iterable[Location]) -> None:
    """Refuse to replace an input, a folder that holds one, or an array within one."""
    for given in (place(name).local for name in inputs if out.exists()):
        if not given or not given.exists():
            continue
        holders = given.resolve(), *given.resolve().parents, *given.absolute().parents
        is_member = out.is_dir() and any(map(given.samefile, out.resolve().parents))
        if is_member or any(map(out.samefile, holders)):
            raise InputError(f"Replacing {out} would destroy the input {given}. Give another name.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft that takes the place of `path` once it is whole, and is as private as that was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=_draft_prefix(path)) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        written = [*draft.rglob("*"), draft]
        access = Access.of(path) if path.exists() else PRIVATE
        for item in written:
            access.give(item)
        sync(written)
        if path.is_dir():
            shutil.move(path, Path(scratch, "old"))
        draft.replace(path)


def delete_output(path: Path) -> None:
    """A file, and any draft of it that a killed writer has left."""
    path.unlink(missing_ok=True)
    for draft in path.parent.glob(f"{_draft_prefix(path)}*"):
        shutil.rmtree(draft)


def _draft_prefix(path: Path) -> str:
    return f".bigsub-{zlib.crc32(os.fsencode(path.name)):08x}-"
