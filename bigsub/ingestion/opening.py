"""From what was given to `ingest` to its sources."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import numpy as np

from bigsub.data.arrays.finding import open_array_file, shaped
from bigsub.data.arrays.formats import is_array_file
from bigsub.data.arrays.parquet import PARQUET_SUFFIXES, image_column, open_parquet
from bigsub.data.arrays.shards import label_files, matching, with_labels_beside
from bigsub.data.labels import Labelling
from bigsub.data.sheets import Sheet, read_sheet
from bigsub.errors import InputError, NoImagesError
from bigsub.execution.machine import allow_open_files
from bigsub.ingestion.array_rows import ArrayRows
from bigsub.ingestion.containers import Container, open_container
from bigsub.ingestion.image_files import ImageFiles
from bigsub.ingestion.image_labels import labels_of_files, listed_images
from bigsub.ingestion.packs import ParquetImages, RecordIo
from bigsub.ingestion.reading import Reading, several
from bigsub.ingestion.selection import Selection
from bigsub.ingestion.source import Source
from bigsub.ingestion.tables import TABLE_SUFFIXES, incomplete, read_table
from bigsub.messages import counted, note
from bigsub.storage.local import Local
from bigsub.storage.locations import absolute, place
from bigsub.storage.log import kind_of
from bigsub.storage.place import Location, Place

#: A file that has been cut short for longer than this is damaged.
STALLED_COPY_SECONDS = 600
#: The options that are for some kinds of source only.
_APPLIES_TO = {
    **dict.fromkeys(["include", "exclude"], ("folder", "image file")),
    "align": ("image file",),
    **dict.fromkeys(["dataset", "axis", "fill_missing"], ("array",)),
    **dict.fromkeys(["shape", "order"], ("array", "table")),
    "drop": ("table",),
    "label_column": ("table", "file of labels"),
}


@dataclass
class Sources:
    opened: list[Source] = field(default_factory=list)
    #: Files in folders that should have been sources, each with what is wrong with it.
    bad: list[tuple[str, str]] = field(default_factory=list)
    #: Files that are still being copied in, and those that hold no images.
    n_unsettled: int = 0
    n_passed_over: int = 0
    is_in_memory: bool = False
    #: Whether the labels were given, and so owe nothing to the folders.
    is_labelled: bool = False

    def label(self, labels: np.ndarray) -> None:
        """With one label for each image of all the sources."""
        self.is_labelled = True
        stops = np.cumsum(list(map(len, self.opened)))
        for source, share in zip(self.opened, np.split(labels, stops[:-1]), strict=True):
            source.set_labels(share)


def open_sources(
    locations: Sequence[Location], reading: Reading, resources: ExitStack, settle: float | None
) -> Sources:
    """With `settle`, they are a job's: a file must have been still for so many seconds."""
    opening = _Opening(reading, resources, settle)
    # Every archive stays open, so that it is still the same file when its images are read.
    allow_open_files()
    for location in (name for name in locations if not matching(place(name))):
        raise InputError(f"There is no {location}. Check the path.")
    paths = [_in_full(path) for location in locations for path in matching(place(location))]
    for path in opening.without_label_files(paths):
        opening.add_when_still(path)
    opening.label_together()
    opening.check_options()
    return opening.found


def _in_full(path: Place) -> Place:
    if kind := kind_of(path.resolved()):
        raise InputError(f"{path} is a bigsub {kind}. Give the sources first, then the store.")
    if not path.local:
        return path
    return path.resolved() if path.is_dir() else Local(path.local.absolute())


class _Opening:
    def __init__(self, reading: Reading, resources: ExitStack, settle: float | None) -> None:
        self.reading, self.resources, self.settle = reading, resources, settle
        self.found, self.kinds = Sources(), set[str]()
        # A file of labels is for all the sources together, and so is read after them.
        self.has_file = reading.labelling.is_file
        self.labelling = replace(reading.labelling, is_deferred=self.has_file)
        self.label_files: dict[Place, Place] = {}

    def without_label_files(self, paths: list[Place]) -> list[Place]:
        """Those that hold the labels of the others are noted for them."""
        if len(paths) > 1 and self.labelling == Labelling():
            self.label_files |= label_files(paths)
        noted = set(self.label_files.values())
        return [path for path in paths if path not in noted]

    def add_when_still(self, path: Place, found_as: str | None = None) -> None:
        """`found_as` is its name within a folder that was given."""
        if not self.settle or not path.local or not path.is_file():
            return self._add(path, found_as)
        before, age = path.stamp(), time.time() - path.local.stat().st_ctime
        time.sleep(min(max(self.settle - age, 0), self.settle))
        try:
            if path.stamp() == before:
                return self._add(path, found_as)
        except InputError as error:
            if age > STALLED_COPY_SECONDS or "cut short" not in str(error):
                raise
        self.found.n_unsettled += 1

    def label_together(self) -> None:
        sources = [source for source in self.found.opened if len(source)]
        if not (self.has_file and sources):
            return
        self.kinds.add("file of labels")
        labelling, lengths = self.reading.labelling, list(map(len, sources))

        def names() -> np.ndarray:
            return np.concatenate([source.names(in_full=len(sources) > 1) for source in sources])

        if files := [source for source in sources if isinstance(source, ImageFiles)]:
            labels = labels_of_files(labelling, names(), files[0].top if len(sources) == 1 else "")
        else:
            labels = labelling.of_rows(sum(lengths), names=names)
        self.found.label(labels)

    def check_options(self) -> None:
        if not any(map(len, self.found.opened)):
            return
        for name, kinds in _APPLIES_TO.items():
            given = getattr(self.reading, name)
            if given is not False and given not in (None, (), []) and self.kinds.isdisjoint(kinds):
                raise InputError(
                    f"`{name}` applies only to {' or '.join(kinds)} sources, and "
                    "there is none. Leave it out."
                )

    def _add(self, path: Place, found_as: str | None) -> None:
        suffix = path.suffix.lower() if path.is_file() else ""
        if suffix in (".xlsx", ".xls", ".ods"):
            raise InputError(f"{path} is a spreadsheet. Save it as CSV.")
        if suffix and path.name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES):
            self._add_table(read_sheet(path, spaced=True))
        elif pack := self._pack(path, suffix):
            self.kinds.update(["array", "file of labels"] * isinstance(pack, ParquetImages))
            self._add_files(path, pack, self.labelling)
        elif is_array_file(path):
            self._add_array(path, found_as)
        else:
            self._add_files(path, open_container(path, self.resources), self.labelling)

    def _pack(self, path: Place, suffix: str) -> Container | None:
        if suffix == ".rec":
            return RecordIo(path, self.resources.enter_context(path.open()))
        if suffix not in PARQUET_SUFFIXES:
            return None
        with ExitStack() as opened:
            file = opened.enter_context(open_parquet(path))
            if not (column := image_column(file.schema_arrow, self.reading.dataset)):
                return None
            self.resources.callback(opened.pop_all().close)
        return ParquetImages(path, file, column, self.labelling)

    def _add_array(self, path: Place, found_as: str | None) -> None:
        arrangement = self.reading.arrangement
        data, remarks = open_array_file(path, arrangement, self.labelling)
        data = with_labels_beside(data, self.label_files.get(path))
        if found_as:
            shape = data.format.shape
            is_described = self.reading.labels or data.label_values is not None
            is_described = is_described or path.suffix.lower() in PARQUET_SUFFIXES
            if not is_described and (len(shape) == 1 or shape[1:] in ((3,), (4,))):
                raise InputError(
                    f"{path} could be one image, or {len(data)} rows. If it is rows, give it as a "
                    "source, or give `labels`."
                )
            data = replace(data, title=found_as + data.title.removeprefix(path.name))
        if not self.reading.skip_bad:
            data.check_whole()
        problems = dict.fromkeys(
            data.holes.array().tolist(), "a chunk is missing (see `fill_missing`)"
        )
        self.kinds.update(["file of labels"] * (path.suffix.lower() in PARQUET_SUFFIXES))
        self._take("array", ArrayRows.of_file(path, data, arrangement.key, remarks, problems))

    def _add_table(self, sheet: Sheet) -> None:
        path, reading = sheet.path, self.reading
        if listed := listed_images(sheet):
            is_own = sheet.width > 1 and self.labelling == Labelling(column=self.labelling.column)
            self.kinds.add("file of labels" if is_own else "image file")
            own = Labelling(str(path), column=self.labelling.column)
            return self._add_files(path, listed, own if is_own else self.labelling)
        table = read_table(
            sheet, self.labelling, several(reading.drop), keep_gaps=reading.keep_gaps
        )
        if table.problems and not reading.skip_bad:
            raise incomplete(path, table.problems)
        arrangement, side = reading.arrangement, math.isqrt(width := table.values.shape[1])
        if table.is_pictures and not arrangement.shape and side**2 == width:
            arrangement = replace(arrangement, shape=(side, side))
            table.remarks.append(
                f"The images of {path.name} were read as {side}x{side}. If not, give `shape`."
            )
        data, _ = shaped(table.values, path.name, arrangement, is_matlab=False)
        data = replace(data, label_values=table.labels, name_values=table.names)
        if reading.shape is None and not table.is_pictures:
            data = replace(data, format=replace(data.format, white=None, headings=table.headings))
        how = f"{reading.arrangement.key} {reading.label_column} {reading.drop}"
        self._take("table", ArrayRows.of_file(path, data, how, table.remarks, table.problems))

    def _add_files(self, path: Place, container: Container, labelling: Labelling) -> None:
        reading = self.reading
        selection = Selection(several(reading.include), several(reading.exclude), self.settle or 0)
        listing = selection.listing(container, is_folder=path.is_dir())
        given = {absolute(str(name)) for name in (reading.labels, reading.align) if name}
        packed = [name for name in listing.packed if absolute(str(path / name)) not in given]
        self.found.n_unsettled += listing.n_unsettled
        self.kinds.add("folder")
        if packed and listing.has_images and self.settle is None:
            note(
                f"{counted(len(packed), 'array or archive', 'arrays or archives')} among the "
                f"images of {path}, such as {packed[0]}, will be read only if given as a source."
            )
            packed = []
        self.found.n_passed_over += len(listing.packed) - len(packed)
        if listing.has_images or not packed:
            align = None if reading.align is None else place(reading.align)
            self._take("image file", ImageFiles(str(path), container, listing, labelling, align))
        else:
            self.found.n_passed_over += len(listing.entries)
        names = {path / name: name for name in packed}
        for file in self.without_label_files(list(names)):
            try:
                self.add_when_still(file, names[file])
            except NoImagesError:
                self.found.n_passed_over += 1
            except InputError as error:
                if not reading.skip_bad:
                    raise
                self.found.bad.append((names[file], str(error).rstrip(".")))

    def _take(self, kind: str, source: Source) -> None:
        self.found.opened.append(source)
        self.kinds.add(kind)
