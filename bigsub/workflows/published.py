"""One version of a model, as its readers use it."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass

from bigsub.dataset import Dataset, ImageFormat
from bigsub.engine.data import Data, Opened, OpenStore, open_data, open_pinned
from bigsub.engine.job import Job
from bigsub.engine.project import project
from bigsub.engine.registry import method_named
from bigsub.engine.retained import retained_rows
from bigsub.engine.runner import Runner
from bigsub.errors import DamagedError, InputError
from bigsub.methods.projection import Projection
from bigsub.places import Location
from bigsub.progress import Progress
from bigsub.sources.conform import conformed
from bigsub.storage.folder import Folder
from bigsub.storage.gallery import Gallery, find_gallery, gallery_key, record_source, write_gallery
from bigsub.storage.groups import checksum
from bigsub.storage.model import Model, Version


@dataclass(frozen=True)
class Published:
    folder: Folder
    version: Version
    projection: Projection

    @classmethod
    def open(cls, location: Location, number: int | None = None) -> Published:
        return cls.of(Model(location), number)

    @classmethod
    def of(cls, model: Model, number: int | None = None) -> Published:
        version = model.version(number)
        kind = method_named(version.snapshot.method).projection
        projection: Projection = model.objects.read(version.projection, kind)
        if projection.needs:
            projection = projection.given(retained_rows(model, version.snapshot, projection.needs))
        return cls(model.folder, version, projection)

    @property
    def format(self) -> ImageFormat:
        return self.version.snapshot.format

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

    def gallery(self, opened: Opened, runner: Runner, progress: Progress) -> Gallery:
        """The features of those rows: projected once, then kept."""
        # A kernel model's features change when some of its images are forgotten.
        identity = checksum(f"{opened.identity()} {self.projection.needs}".encode())
        key, folder = gallery_key(self.version.projection, identity), self.folder
        if found := find_gallery(folder, key):
            try:
                return found.loaded()
            except DamagedError:
                if folder.is_writable():
                    folder.delete(key)
        if not folder.is_writable():
            folder = Folder.at(runner.enter_context(tempfile.TemporaryDirectory()))
        if isinstance(opened, OpenStore):
            record_source(folder, key, opened.store)
        rows = self.rows_of(opened)
        job = Job(rows, runner, progress=progress)
        runs = project(self.projection, job, stage="gallery", digests=True)
        return write_gallery(folder, key, rows, ((run.values, run.digests) for run in runs))
