"""What a model's manifest holds: its head, and the versions that it keeps."""

from dataclasses import dataclass, field, replace
from typing import Any

from bigsub.storage.ids import Id, IdSet
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.pin import Pin


@dataclass(frozen=True)
class Snapshot:
    """All that is needed to go on learning."""

    method: str
    settings: dict[str, Any]
    format: ImageFormat
    #: None for a model that was fitted on data in memory.
    pin: Pin | None
    n_samples: int
    state: Id | None
    #: Objects that the state refers to.
    uses: tuple[Id, ...] = ()
    #: A copy of the training rows that the model must read again, if it has no pin.
    rows: Id | None = None
    #: What only the Python class needs, such as feature names.
    estimator: dict[str, Any] = field(default_factory=dict)
    #: Stores that it has learnt from in a way that only Python can repeat.
    origins: tuple[Pin, ...] = ()
    #: The rows that an unfinished fit had yet to absorb. It may have sampled any of them.
    pending: IdSet = field(default_factory=IdSet)

    @property
    def pins(self) -> tuple[Pin, ...]:
        return (self.pin, *self.origins) if self.pin else self.origins

    @property
    def headed_format(self) -> ImageFormat:
        """With the column names of the data frame that it was fitted on, if any."""
        names = self.format.headings or tuple(self.estimator.get("feature_names", ()))
        return replace(self.format, headings=names)

    @property
    def n_inherited(self) -> int:
        """How many rows it had learnt before it went on with the data of `pin`."""
        return self.n_samples - len(self.pin.ids) if self.pin else 0

    def holds(self, ids: IdSet) -> bool:
        return bool(self.pin and self.pin.ids & ids)


@dataclass(frozen=True)
class Threshold:
    """The distance past which a face is a stranger's."""

    distance: float
    classifier: str
    metric: str
    false_accept: float
    #: The version on which it was measured.
    version: int
    #: The images on which it was measured; and the gallery, unless that was the training images.
    test: Pin | None = None
    gallery: Pin | None = None
    #: Whether each new version measures it by holding out training images instead.
    is_held_out: bool = False
    #: The shares of known people's images that were named rightly, at any distance and within this
    #: one; and of strangers' that get a name. Format 1 has none of these.
    accuracy: float | None = None
    identification_rate: float | None = None
    false_accept_rate: float | None = None
    #: That past which two images show two people. A single image has fewer chances of being near.
    pair_distance: float | None = None


@dataclass(frozen=True)
class Version:
    number: int
    time: str
    snapshot: Snapshot
    #: The object that projects images.
    projection: Id
    #: Figures for `info`, so that it reads no array.
    summary: dict[str, Any]
    threshold: Threshold | None = None
    #: The accuracy and the drift that a scheduled run measured.
    metrics: dict[str, Any] = field(default_factory=dict)
    #: The distance that suits its features.
    metric: str = "euclidean"

    def __post_init__(self) -> None:
        # In format 1, a version inherited a threshold that was measured on other features.
        if self.threshold and self.threshold.version != self.number:
            object.__setattr__(self, "threshold", None)


@dataclass(frozen=True)
class ModelManifest:
    #: With no state, it only keeps the settings and the pin of a model that has been emptied.
    head: Snapshot
    versions: tuple[Version, ...] = ()
    published: int | None = None
    #: The highest version number so far.
    issued: int = 0

    @property
    def snapshots(self) -> list[Snapshot]:
        return [self.head, *(version.snapshot for version in self.versions)]

    def objects(self) -> set[str]:
        held = {name for s in self.snapshots for name in (s.state, s.rows, *s.uses) if name}
        return held | {version.projection for version in self.versions}
