"""The columns of a Parquet file, read a few rows at a time."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from bigsub.data.arrays.arranged import Arrangement
from bigsub.data.arrays.array_data import ArrayData
from bigsub.data.files import reading
from bigsub.data.labels import LABEL_HEADINGS, PATH_RULES, Labelling
from bigsub.data.sheets import plain
from bigsub.errors import InputError, NoImagesError, import_extra
from bigsub.storage.chunks import SLAB_BYTES
from bigsub.storage.ids import IdSet
from bigsub.storage.place import Place
from bigsub.storage.text import TEXT, UNLABELLED, as_labels

PARQUET_SUFFIXES = (".parquet", ".pq")
NAME_HEADINGS = ("name", "filename", "file", "path", "image path", "key", "id")
#: Columns of numbers that only count the rows.
_COUNTERS = ("id", "index", "idx", "indexlevel0", "key")


@contextmanager
def open_parquet(path: Place) -> Iterator[Any]:
    parquet = import_extra("pyarrow.parquet", "parquet", path)
    with reading(path), ExitStack() as resources:
        source = path.local or resources.enter_context(path.open())
        # With a buffer, a large column chunk is not read whole.
        options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
        yield resources.enter_context(parquet.ParquetFile(source, **options))


def batches(file: Any, columns: list[str], rows: IdSet, length: int) -> Iterator[Any]:
    """Those rows, in Arrow's batches. A row group can only be read from its start."""
    sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
    for group, (start, stop) in enumerate(pairwise(np.cumsum([0, *sizes]).tolist())):
        wanted = rows & IdSet.span(start, stop)
        read = file.iter_batches(length, [group], columns, use_threads=False) if wanted else ()
        for batch in read:
            some = (wanted & IdSet.span(start, start + len(batch))).shifted(-start)
            yield from (batch[first:last] for first, last in some.ranges)
            if (start := start + len(batch)) >= wanted.stop:
                break


@dataclass(frozen=True)
class ParquetArray:
    """One column of lists, or several of numbers."""

    path: Place
    columns: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    chunks: tuple[int]
    is_portable = True

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = (slice(None) if rows is ... else rows).indices(self.shape[0])
        return np.concatenate(list(self.stream(IdSet.span(start, stop)))).reshape(
            -1, *self.shape[1:]
        )

    def stream(self, rows: IdSet) -> Iterator[np.ndarray]:
        width = math.prod(self.shape[1:])
        length = max(SLAB_BYTES // 4 // width, 1)
        with open_parquet(self.path) as file:
            for batch in batches(file, list(self.columns), rows, length):
                parts = [self._values(batch[name], name) for name in self.columns]
                values = parts[0] if len(parts) == 1 else np.column_stack(parts)
                yield values.astype(self.dtype, copy=False).reshape(-1, width)

    def _values(self, column: Any, name: str) -> np.ndarray:
        column, lengths = _unwrapped(column)
        if any(len(found) > 1 or None in found for found in lengths) or (
            lengths and math.prod(min(found) for found in lengths) != math.prod(self.shape[1:])
        ):
            raise InputError(f"The lists in the column {name} of {self.path} differ in length.")
        if column.null_count and self.dtype.kind != "f":
            raise InputError(f"The column {name} of {self.path} has gaps. Save it as floats.")
        return column.to_numpy(zero_copy_only=False)


def _unwrapped(column: Any) -> tuple[Any, list[set[Any]]]:
    """The numbers in lists of any depth, and the lengths that occur at each."""
    column, lengths = getattr(column, "storage", column), []
    while hasattr(column, "value_lengths"):
        lengths.append(set(column.value_lengths().unique().to_pylist()))
        column = column.flatten()
    return column, lengths


def open_parquet_rows(path: Place, given: Arrangement, labelling: Labelling) -> ArrayData:
    with open_parquet(path) as file:
        schema, count = file.schema_arrow, file.metadata.num_rows
        label, name = label_column(schema, labelling, path), _name_column(schema)
        columns = _feature_columns(schema, given.dataset, {label, name}, path)
        dtype = np.result_type(*(_leaf(schema.field(c).type).to_pandas_dtype() for c in columns))
        shape: tuple[int, ...] = (len(columns),)
        if is_list := _leaf(kind := schema.field(columns[0]).type) != kind:
            first = next(file.iter_batches(1, columns=list(columns), use_threads=False), None)
            lengths = _unwrapped(first[0])[1] if first else []
            shape = tuple(getattr(kind, "shape", None) or (min(found) or 0 for found in lengths))
        group = file.metadata.row_group(0).num_rows if file.num_row_groups else 1
        data = ArrayData.of(ParquetArray(path, columns, (count, *shape), dtype, (max(group, 1),)))
        labels, names = (texts_in(file, one) if one else None for one in (label, name))
    headings = () if is_list else tuple(map(plain, columns))
    stored = replace(data.format, headings=headings, white=None if headings else data.format.white)
    return replace(data, format=stored, title=path.name, label_values=labels, name_values=names)


def label_column(schema: Any, labelling: Labelling, path: Place) -> str | None:
    if labelling.rule in PATH_RULES or labelling.pattern:
        raise InputError(f"The rows of {path} have no file names. Name a column as `labels`.")
    given = labelling.column or (None if labelling.is_deferred else labelling.rule)
    if given in (None, "none"):
        return headed(schema.names, LABEL_HEADINGS)
    if not (found := headed(schema.names, [str(given)])):
        raise InputError(f"{path} has no column {given}. It has: {_listing(schema)}.")
    return found


def headed(names: list[str], headings: Any) -> str | None:
    by_heading = {plain(name): name for name in names}
    return next((by_heading[plain(h)] for h in headings if plain(h) in by_heading), None)


def texts_in(file: Any, name: str) -> np.ndarray:
    """A column as text. Hugging Face keeps the names of numbered classes beside it."""
    column = file.read([name], use_threads=False)[0].combine_chunks()
    coded = column if hasattr(column, "indices") else column.dictionary_encode()
    about = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    feature = about.get("info", {}).get("features", {}).get(name)
    values = coded.dictionary.to_pylist()
    if isinstance(feature, dict) and (classes := feature.get("names")):
        values = [classes[number] if 0 <= number < len(classes) else None for number in values]
    texts = np.append(as_labels(np.fromiter(values, TEXT, len(values))), UNLABELLED)
    return texts[coded.indices.fill_null(len(values)).to_numpy()]


def _feature_columns(
    schema: Any, dataset: str | None, others: set[Any], path: Place
) -> tuple[str, ...]:
    from pyarrow import types

    leaves = {field.name: _leaf(field.type) for field in schema if field.name not in others}
    kinds = types.is_floating, types.is_integer, types.is_boolean
    numeric = [name for name, leaf in leaves.items() if any(is_kind(leaf) for is_kind in kinds)]
    lists = [name for name in numeric if leaves[name] != schema.field(name).type]
    if dataset is not None:
        chosen = [dataset] if dataset in numeric else dataset.split(",")
        if not {*chosen} <= {*numeric} or (len(chosen) > 1 and {*chosen} & {*lists}):
            raise InputError(
                f"{path} has no column of numbers {dataset}. It has: {_listing(schema)}."
            )
        return tuple(chosen)
    if len(lists) > 1:
        raise InputError(
            f"{path} has several columns of lists: {', '.join(lists)}. Pick one with `dataset`."
        )
    if not (columns := lists or [name for name in numeric if plain(name) not in _COUNTERS]):
        raise NoImagesError(f"{path} has no column of numbers. It has: {_listing(schema)}.")
    return tuple(columns)


def _name_column(schema: Any) -> str | None:
    return headed(
        [field.name for field in schema if "string" in str(_leaf(field.type))[:14]], NAME_HEADINGS
    )


def image_column(schema: Any, dataset: str | None) -> str | None:
    """One of encoded images, as Hugging Face keeps them, unless `dataset` names another."""
    structs = (field for field in schema if str(field.type).startswith("struct<"))
    found = [field.name for field in structs if field.type.get_field_index("bytes") >= 0]
    return next((name for name in found if dataset in (None, name)), None)


def _leaf(kind: Any) -> Any:
    kind = getattr(kind, "storage_type", kind)
    return _leaf(kind.value_type) if "list" in str(kind).partition("<")[0] else kind


def _listing(schema: Any) -> str:
    return ", ".join(f"{field.name} ({field.type})" for field in list(schema)[:20])
