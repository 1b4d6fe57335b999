"""One version of a model, as its readers use it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bigsub.dataset import Dataset, ImageFormat
from bigsub.engine.data import Data, Opened, open_data, open_pinned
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
from bigsub.storage.gallery import Gallery, find_gallery, gallery_key, write_gallery
from bigsub.storage.model import Model, Version


@dataclass(frozen=True)
class Published:
    folder: Folder
    version: Version
    projection: Projection

    @classmethod
    def open(cls, location: Location, number: int | None = None) -> Published:
        model = Model(location)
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

    def gallery(self, data: Location | Data | None, runner: Runner, progress: Progress) -> Gallery:
        """The features of `data`, or of the training images: projected once, then kept."""
        opened = self._training_data() if data is None else self.open_data(data)
        key = gallery_key(self.version.projection, opened.identity())
        folder = self.folder
        if found := find_gallery(folder, key):
            try:
                return found.loaded()
            except DamagedError:
                if folder.is_writable():
                    folder.delete(key)
        if not folder.is_writable():
            folder = Folder.at(runner.enter_context(tempfile.TemporaryDirectory()))
        rows = self.rows_of(opened)

        def features() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            job = Job(rows, runner, progress=progress)
            for run in project(self.projection, job, stage="gallery", digests=True):
                yield run.values, run.digests

        return write_gallery(folder, key, rows, features()).loaded()

    def _training_data(self) -> Opened:
        if self.version.snapshot.pin is None:
            raise InputError(f"{self.folder} was fitted on data in memory. Give --gallery.")
        return open_pinned(self.version.snapshot.pin, self.folder)
