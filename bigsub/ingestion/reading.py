"""How `ingest` is to read its sources."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bigsub.data.arrays.arranged import Arrangement
from bigsub.data.labels import Labelling
from bigsub.errors import InputError, check_choice
from bigsub.ingestion.describing import parse_range
from bigsub.storage.image_format import MAX_PIXELS


@dataclass(frozen=True)
class Reading:
    """How `ingest` reads, preprocesses and labels its sources.

    A store remembers its preprocessing, and applies it to later images. The manual has the details
    in docs/data.md.

    Parameters
    ----------
    size : str, int or (int, int), default=None
        Scale each image to cover this size, and crop it around its centre. Give the height first,
        as "112x92" or (112, 92), or one number for a square.
    stretch : bool, default=False
        Whether to distort images to `size` instead of cropping them.
    color : bool, default=False
        Whether to keep red, green and blue. Otherwise images become grey.
    equalize : bool, default=False
        Whether to equalise each image's histogram.
    align : str or path-like, default=None
        A table of each image's eye and mouth positions, by which it is aligned. The result is
        112x92 unless you give `size`.
    labels : str or path-like, default=None
        Where the labels come from: "folder", "parent" (the folder above that), "filename" (the
        start of the name), "none", a file of labels, or the name of an array in the same file. By
        default, bigsub finds them from the folders, arrays or columns.
    label_pattern : str, default=None
        A regular expression whose first group is the label. It is matched against the file name, or
        against the path if it contains "/".
    label_column : str or int, default=None
        The column of a table that holds the labels: a heading, a number from 1, or "last".
    drop : sequence of str or int, default=()
        Columns of a table to leave out, named as for `label_column`.
    dataset : str, default=None
        The name of the array of images, if a file has several.
    axis : int, default=None
        The axis of an array that counts the images. It is normally the first, or the last in a
        MATLAB array of three or four axes.
    shape : str or (int, int), default=None
        The height and width of images that are stored as flat rows.
    order : {"row", "column"}, default=None
        The order of the pixels in a flat row. The default is "column" for MATLAB files, and
        otherwise "row".
    include : sequence of str, default=()
        Take only the files whose name, path or folder matches one of these shell patterns.
    exclude : sequence of str, default=()
        Leave out the files that match one of these patterns. Both options ignore letter case.
    skip_bad : bool, default=False
        Whether to list unreadable images and continue, instead of stopping at the first.
    readmit : bool, default=False
        Whether to accept images that `forget` has erased from the store.
    fill_missing : bool, default=False
        Whether to read absent Zarr or HDF5 chunks as blank. Otherwise they are an error.
    detect : bool, default=False
        Whether to find the main face in each photo, and align it. The result is 112x112 unless you
        give `size`. It needs the photos extra.
    detector : str or path-like, default=None
        A YuNet file to find faces with, which implies `detect`. By default, it is fetched once.
    features : str or path-like, default=None
        What to store: "pixels", "lbp" (local textures), or the embedding by the network in an .onnx
        file. The default for a new store is "pixels".
    channels : {"rgb", "bgr"}, default=None
        The order in which that network takes the colours. The default is "rgb".
    input_range : str, default=None
        The values that the network takes for black and white, such as "0:1". The default is "0:255"
        for a network that begins by scaling them, and otherwise "-1:1".
    keep_gaps : bool, default=False
        Whether to store rows with NaN, masked values or empty cells, for PCA with
        ``missing="impute"``. Otherwise they count as unreadable.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> np.save("rows.npy", X)
    >>> np.save("labels.npy", y)
    >>> reading = bigsub.Reading(shape=(8, 8), labels="labels.npy")
    >>> result = bigsub.ingest("rows.npy", "store", reading)
    >>> result.image_shape, result.n_labels
    ((8, 8), 10)
    """

    size: str | int | tuple[int, int] | None = None
    stretch: bool = False
    color: bool = False
    equalize: bool = False
    align: Any = None
    labels: Any = None
    label_pattern: str | None = None
    label_column: str | int | None = None
    drop: Sequence[str | int] = ()
    dataset: str | None = None
    axis: int | None = None
    shape: str | tuple[int, int] | None = None
    order: str | None = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    skip_bad: bool = False
    readmit: bool = False
    fill_missing: bool = False
    detect: bool = False
    detector: Any = None
    features: Any = None
    channels: str | None = None
    input_range: str | None = None
    keep_gaps: bool = False

    def __post_init__(self) -> None:
        check_choice("order", self.order or "row", ("row", "column"))
        if self.size is not None:
            parse_size(self.size)
        elif self.stretch:
            raise InputError("`stretch` says how images are resized, so it needs `size` too.")
        if self.align and self.finds_faces:
            raise InputError("`detect` and `align` both align the faces. Give only one of them.")
        if self.features and not self.has_network:
            check_choice("features", self.features, ("pixels", "lbp"), ", or an .onnx file")
        check_choice("channels", self.channels or "rgb", ("rgb", "bgr"))
        if (self.channels or self.input_range) and not self.has_network:
            raise InputError("`channels` and `input_range` are for an .onnx file as `features`.")
        if self.input_range:
            parse_range(self.input_range)
        _ = self.labelling, self.arrangement

    @property
    def finds_faces(self) -> bool:
        return bool(self.detect or self.detector)

    @property
    def has_network(self) -> bool:
        return str(self.features).lower().endswith(".onnx")

    @property
    def labelling(self) -> Labelling:
        rule, column = (None if v is None else str(v) for v in (self.labels, self.label_column))
        return Labelling(rule, self.label_pattern, column)

    @property
    def arrangement(self) -> Arrangement:
        shape = None if self.shape is None else parse_size(self.shape, "`shape`")
        by_columns = self.order == "column" if self.order else None
        return Arrangement(self.dataset, self.axis, shape, by_columns, self.fill_missing)


def parse_size(size: str | int | tuple[int, int], option: str = "`size`") -> tuple[int, int]:
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    if not (found := re.fullmatch(r"\s*([1-9]\d*)\s*(?:[xX×*,]\s*([1-9]\d*)\s*)?", text)):
        raise InputError(f"{option} takes a height and a width, such as 112x92, not {text!r}.")
    height, width = int(found[1]), int(found[2] or found[1])
    if height * width > MAX_PIXELS:
        raise InputError(f"The {option} {text} has more pixels than the limit, 1024x1024.")
    return height, width


def several(given: Sequence[str | int] | int) -> list[str]:
    return [str(one) for one in ([given] if isinstance(given, str | int) else given)]
