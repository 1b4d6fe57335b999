"""Output files, which appear whole or not at all and never replace an input."""

from __future__ import annotations

import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, cast

from bigsub.errors import InputError
from bigsub.storage.access import PRIVATE, Access, sync
from bigsub.storage.locations import place
from bigsub.storage.place import Location, Place

if TYPE_CHECKING:
    from bigsub.storage.remote import Remote

ZARR_MARK = "zarr.json"


def check_output(
    out: Location, suffixes: Iterable[str], overwrite: bool, inputs: Iterable[Location] = ()
) -> Place:
    target = place(out)
    if target.suffix.lower() not in (suffixes := list(suffixes)):
        raise InputError(f"The name of {out} must end in one of {', '.join(suffixes)}.")
    check_apart(target, inputs)
    if target.exists() and not overwrite:
        raise InputError(f"{out} exists. Give another name, or `overwrite`.")
    if target.is_dir() and not (target / ZARR_MARK).exists():
        raise InputError(f"{out} is a folder that bigsub did not write. Give another name.")
    return target


def check_apart(out: Place, inputs: Iterable[Location]) -> None:
    """Refuse to replace an input, a folder that holds one, or an array within one."""
    for given in (place(name) for name in inputs if out.exists()):
        if _lies_in(given, out) or (out.is_dir() and _lies_in(out, given)):
            raise InputError(f"Replacing {out} would destroy the input {given}. Give another name.")


def _lies_in(inner: Place, outer: Place) -> bool:
    if not (inner.local and outer.local):
        # One bucket can go by several schemes.
        paths = (f"{one}/".partition("://")[2] for one in (inner, outer))
        return not (inner.local or outer.local) and next(paths).startswith(next(paths))
    holders = inner.local, *inner.local.resolve().parents, *inner.local.absolute().parents
    return inner.exists() and outer.exists() and any(map(outer.local.samefile, holders))


def replacing(out: Place) -> AbstractContextManager[Path]:
    """A draft that takes the place of `out` once it is whole, and is as private as that was."""
    return _renaming(out.local) if out.local else _uploading(cast("Remote", out))


@contextmanager
def _uploading(out: Remote) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bigsub-") as scratch:
        yield (draft := Path(scratch, out.name))
        if draft.is_file():
            out.upload(draft)
            return
        # A folder cannot appear at once, but it is no Zarr group until its mark is whole.
        (out / ZARR_MARK).write(b"")
        for name in set(out.list()) - {ZARR_MARK}:
            (out / name).delete()
        members = [*filter(Path.is_file, draft.glob("*/**/*")), draft / ZARR_MARK]
        for member in members:
            (out / member.relative_to(draft).as_posix()).upload(member)


@contextmanager
def _renaming(path: Path) -> Iterator[Path]:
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


def delete_output(out: Place) -> None:
    """A file, and any draft beside it that a killed writer has left."""
    if not out.is_dir():
        out.delete()
    if path := out.local:
        for draft in path.parent.glob(f"{_draft_prefix(path)}*"):
            shutil.rmtree(draft)


def _draft_prefix(path: Path) -> str:
    return f".bigsub-{zlib.crc32(os.fsencode(path.name)):08x}-"
