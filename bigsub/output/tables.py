"""Writing rows, with their names and labels, to a file that appears whole or not at all."""

import csv
import itertools
import re
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.errors import import_extra
from bigsub.linalg.stack import reblock
from bigsub.output.files import replacing
from bigsub.storage.chunks import SLAB_BYTES
from bigsub.storage.place import Place


@dataclass(frozen=True)
class Table:
    #: What the array of rows is called.
    title: str
    blocks: Iterable[np.ndarray]
    #: The images that the rows stand for, with their names and labels.
    data: Dataset


def write_table(path: Place, table: Table) -> None:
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


def _parquet(path: Path, table: Table, example: np.ndarray, blocks: Iterable[np.ndarray]) -> None:
    arrow, parquet = (
        import_extra(name, "parquet", path.name) for name in ("pyarrow", "pyarrow.parquet")
    )
    row = arrow.list_(arrow.from_numpy_dtype(example.dtype), example.size)
    schema = arrow.schema({"name": arrow.string(), "label": arrow.string(), table.title: row})
    texts, rows = (table.data.names(), table.data.labels()), 4 * _chunk_rows(table, example)
    with parquet.ParquetWriter(
        path, schema, use_dictionary=["label"], write_page_checksum=True
    ) as writer:
        for number, block in enumerate(reblock(blocks, rows)):
            columns = [text[number * rows : (number + 1) * rows].tolist() for text in texts]
            values = arrow.FixedSizeListArray.from_arrays(block.ravel(), type=row)
            writer.write_table(arrow.table([*columns, values], schema=schema))


WRITERS: dict[str, Callable[[Path, Table, np.ndarray, Iterable[np.ndarray]], None]] = {
    ".zarr": _zarr,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".npy": _npy,
    ".npz": _npz,
    ".parquet": _parquet,
    ".csv": _csv,
}
