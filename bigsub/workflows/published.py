"""One version of a model, as its readers use it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from bigsub.dataset import Dataset, ImageFormat
from bigsub.engine.data import Data, Opened, OpenStore, open_data, open_pinned
from bigsub.engine.job import Job
from bigsub.engine.project import project
from bigsub.engine.registry import method_named
from bigsub.engine.retained import retained_rows
from bigsub.engine.runner import Runner
from bigsub.errors import DamagedError, InputError, StorageError
from bigsub.methods.projection import Projection
from bigsub.places import Location
from bigsub.progress import Progress
from bigsub.sources.conform import conformed
from bigsub.storage.folder import Folder
from bigsub.storage.gallery import (
    Gallery,
    Projected,
    find_gallery,
    gallery_key,
    keep_gallery,
    write_gallery,
)
from bigsub.storage.groups import Group, checksum
from bigsub.storage.manifest import check_not_forgotten
from bigsub.storage.memory import MemoryFolder
from bigsub.storage.model import Model
from bigsub.storage.versions import Version
from bigsub.workflows.matching import Matcher
from bigsub.workflows.scoring import Scores, score

Result = TypeVar("Result")


@dataclass(frozen=True)
class Published:
    folder: Folder
    version: Version
    projection: Projection

    @classmethod
    def open(cls, location: Location, number: int | None = None) -> Published:
        return cls.of(Model(location), number)

    @classmethod
    def of(cls, model: Model, number: int | None = None, *, roughly: bool = False) -> Published:
        version = model.version(number)
        kind = method_named(version.snapshot.method).projection
        projection: Projection = model.objects.read(version.projection, kind)
        if projection.needs:
            training = retained_rows(model, version.snapshot, projection.needs)
            projection = projection.roughly(training) if roughly else projection.given(training)
        return cls(model.folder, version, projection)

    @property
    def format(self) -> ImageFormat:
        return self.version.snapshot.format

    @property
    def inputs(self) -> list[str]:
        """The model and the data that it goes on reading, which no output may replace."""
        if (pin := self.version.snapshot.pin) is None:
            return [self.folder.root]
        return [self.folder.root, *pin.places(self.folder), *filter(None, [pin.labels])]

    def shown(self) -> Published:
        """For whatever copies or pictures the model itself, which may hold a forgotten person."""
        check_not_forgotten(self.version.snapshot.pins, self.folder)
        return self

    def open_data(self, data: Location | Data) -> Opened:
        return open_data(data, like=self.version.snapshot.pin)

    def rows_of(self, opened: Opened) -> Dataset:
        """The rows, with the preprocessing that the model's own images had."""
        return conformed(opened.rows, self.format, opened.path, f"each image of {self.folder}")

    def gallery_data(self, data: Location | Data | None) -> Opened:
        """`data`, or the training images."""
        if data is not None:
            return self.open_data(data)
        if self.version.snapshot.pin is None:
            raise InputError(f"{self.folder} was fitted on data in memory. Give --gallery.")
        opened = open_pinned(self.version.snapshot.pin, self.folder)
        if not len(opened.rows):
            raise InputError(
                f"All the images of {self.folder} have been forgotten. Give --gallery."
            )
        return opened

    def scores(self, test: Job, gallery: Opened, matcher: Matcher, top: int = 1) -> Scores:
        """How the labelled images of `test` fare against those of `gallery`."""

        def use(known: Gallery) -> Scores:
            return score(self.projection, test, known, matcher, top)

        return self.with_gallery(gallery, test.runner, test.progress, use)

    def with_gallery(
        self, opened: Opened, runner: Runner, progress: Progress, use: Callable[[Gallery], Result]
    ) -> Result:
        """What `use` makes of the features of those rows, which are projected once and then kept.

        They are only a cache: it can be damaged, evicted during use, or impossible to write.
        """
        rows, store = self.rows_of(opened), opened.store if isinstance(opened, OpenStore) else None
        identity = checksum(f"{opened.identity()} {self.projection.needs}".encode())
        key, folder = gallery_key(self.version.projection, identity), self.folder

        def projected() -> Projected:
            job = Job(rows, runner, progress=progress)
            for run in project(self.projection, job, stage="gallery", digests=True):
                yield run.values, run.digests

        with suppress(DamagedError, OSError, StorageError):
            if found := find_gallery(folder, key):
                with suppress(DamagedError):
                    return use(found)
                folder.delete(key)
            return use(keep_gallery(folder, key, rows, projected(), store))
        return use(write_gallery(Group(MemoryFolder(), "gallery"), rows, projected()))
