"""One version of a model, as its readers use it."""

from __future__ import annotations

from dataclasses import dataclass

from bigsub.data.conform import conformed
from bigsub.data.dataset import Dataset
from bigsub.data.opening import Data, Opened, OpenStore, open_data, open_pinned
from bigsub.data.retained import retained_rows
from bigsub.errors import InputError
from bigsub.methods.projection import Projection
from bigsub.methods.registry import method_named
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.manifest import check_not_forgotten
from bigsub.storage.model import Model
from bigsub.storage.place import Location, Place
from bigsub.storage.versions import Version


@dataclass(frozen=True)
class Published:
    folder: Place
    version: Version
    projection: Projection

    @classmethod
    def open(cls, location: Location, number: int | None = None) -> Published:
        return cls.of(Model(location), number)

    @classmethod
    def of(cls, model: Model, number: int | None = None, *, roughly: bool = False) -> Published:
        version = model.version(number)
        kind = method_named(version.snapshot.method).projection_type
        projection = model.objects.read(version.projection, kind)
        if projection.needs:
            training = retained_rows(model, version.snapshot, projection.needs)
            projection = projection.roughly(training) if roughly else projection.given(training)
        return cls(model.folder, version, projection)

    @property
    def format(self) -> ImageFormat:
        return self.version.snapshot.format

    @property
    def inputs(self) -> list[Location]:
        """The model and the data that it goes on reading, which no output may replace."""
        if (pin := self.version.snapshot.pin) is None:
            return [self.folder]
        return [self.folder, *pin.places(self.folder), *filter(None, [pin.labels])]

    def shown(self) -> Published:
        """For whatever copies or pictures the model itself, which may hold a forgotten person."""
        check_not_forgotten(self.version.snapshot.pins, self.folder)
        return self

    def open_data(self, data: Location | Data) -> Opened:
        return open_data(data, like=self.version.snapshot.pin)

    def rows_of(self, opened: Opened) -> Dataset:
        """The rows, with the preprocessing that the model's own images had."""
        return conformed(opened.rows, self.format, opened.path, f"each image of {self.folder}")

    def gallery_data(self, data: Location | Data | None, *, enrolled: bool = True) -> Opened:
        """`data`, or the training images and those that have been enrolled."""
        if data is not None:
            return self.open_data(data)
        if self.version.snapshot.pin is None:
            raise InputError(
                f"{self.folder} was merged, or fitted on data in memory. Give `gallery`."
            )
        opened = open_pinned(self.version.snapshot.pin, self.folder)
        opened = opened.with_enrolled() if enrolled and isinstance(opened, OpenStore) else opened
        if not len(opened.rows):
            raise InputError(
                f"All the images of {self.folder} have been forgotten. Give `gallery`."
            )
        return opened
