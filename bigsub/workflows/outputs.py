"""Writing rows, with their names and labels, to a file that appears whole or not at all."""

import csv
import itertools
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from bigsub import files
from bigsub.dataset import SLAB_BYTES, Dataset, reblock
from bigsub.errors import InputError
from bigsub.places import Location, place


@dataclass(frozen=True)
class Table:
    #: What the array of rows is called.
    title: str
    blocks: Iterable[np.ndarray]
    #: The images that the rows stand for, with their names and labels.
    data: Dataset


def check_output(
    out: Location, suffixes: Iterable[str], overwrite: bool, inputs: Iterable[Location] = ()
) -> Path:
    if not isinstance(path := place(out), Path):
        raise InputError(f"{out} must be a file on this machine. Copy it to the bucket afterwards.")
    if path.suffix.lower() not in (suffixes := list(suffixes)):
        raise InputError(f"The name of {out} must end in one of {', '.join(suffixes)}.")
    check_apart(path, inputs)
    if path.exists() and not overwrite:
        raise InputError(f"{out} exists. Give another name, or --overwrite.")
    if path.is_dir() and not (path / "zarr.json").exists():
        raise InputError(f"{out} is a folder that bigsub did not write. Give another name.")
    return path


def check_apart(out: Path, inputs: Iterable[Location]) -> None:
    """Refuse to replace an input, a folder that holds one, or an array within one."""
    for given in map(place, inputs if out.exists() else ()):
        if not isinstance(given, Path) or not given.exists():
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
        access = files.Access.of(path) if path.exists() else files.PRIVATE
        for item in written:
            access.give(item)
        files.sync(written)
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


def write_table(path: Path, table: Table) -> None:
    blocks = iter(table.blocks)
    first = next(blocks)
    with replacing(path) as draft:
        WRITERS[path.suffix.lower()](draft, table, first[:1], itertools.chain([first], blocks))


def as_cell(text: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula and not re.fullmatch(r"-\d+(\.\d+)?", text) else text


def _shape(table: Table, example: np.ndarray) -> tuple[int, ...]:
    return len(table.data), *example.shape[1:]


def _chunk_rows(table: Table, example: np.ndarray) -> int:
    return min(max(SLAB_BYTES // max(example.nbytes, 1), 1), len(table.data))


def _fill(array: np.ndarray, blocks: Iterable[np.ndarray], rows: int) -> None:
    for number, block in enumerate(reblock(blocks, rows)):
        array[number * rows : number * rows + len(block)] = block


def _zarr(path: Path, table: Table, example: np.ndarray, blocks: Iterable[np.ndarray]) -> None:
    import zarr
    from zarr.codecs import Crc32cCodec

    group, rows = zarr.create_group(path), _chunk_rows(table, example)
    array = group.create_array(
        table.title,
        shape=_shape(table, example),
        dtype=example.dtype,
        chunks=(rows, *(max(length, 1) for length in example.shape[1:])),
        compressors=Crc32cCodec(),
        config={"write_empty_chunks": True},
    )
    _fill(array, blocks, rows)  # type: ignore[arg-type]
    group.create_array("names", data=table.data.names().astype(np.dtypes.StringDType()))
    group.create_array("labels", data=table.data.labels().astype(np.dtypes.StringDType()))


def _hdf5(path: Path, table: Table, example: np.ndarray, blocks: Iterable[np.ndarray]) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        array = file.create_dataset(table.title, _shape(table, example), example.dtype)
        _fill(array, blocks, _chunk_rows(table, example))
        file.create_dataset("names", data=table.data.names(), dtype=h5py.string_dtype())
        file.create_dataset("labels", data=table.data.labels(), dtype=h5py.string_dtype())


def _npy(path: Path, table: Table, example: np.ndarray, blocks: Iterable[np.ndarray]) -> None:
    with path.open("wb") as file:
        _stream_npy(file, _shape(table, example), example.dtype, blocks)


def _npz(path: Path, table: Table, example: np.ndarray, blocks: Iterable[np.ndarray]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        with archive.open(f"{table.title}.npy", "w", force_zip64=True) as member:
            _stream_npy(member, _shape(table, example), example.dtype, blocks)
        for name, texts in {"names": table.data.names(), "labels": table.data.labels()}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, texts.astype(str))


def _stream_npy(
    file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, blocks: Iterable[np.ndarray]
) -> None:
    header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for block in blocks:
        file.write(block.tobytes())


def _csv(path: Path, table: Table, example: np.ndarray, blocks: Iterable[np.ndarray]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["name", "label", *(f"f{column + 1}" for column in range(example.size))])
        rows = (row.ravel() for block in blocks for row in block)
        for name, label, row in zip(table.data.names(), table.data.labels(), rows, strict=True):
            writer.writerow([as_cell(name), as_cell(label), *row])


WRITERS: dict[str, Callable[[Path, Table, np.ndarray, Iterable[np.ndarray]], None]] = {
    ".zarr": _zarr,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".npy": _npy,
    ".npz": _npz,
    ".csv": _csv,
}
