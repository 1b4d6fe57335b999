"""Bringing rows of one format to another, or saying why that cannot be done."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bigsub.data.arrays.array_data import is_within
from bigsub.data.dataset import Dataset, is_finite
from bigsub.data.views import View
from bigsub.errors import InputError, TooNarrowError
from bigsub.storage.image_format import ImageFormat


def check_comparable(given: ImageFormat, wanted: ImageFormat, title: str, example: str) -> None:
    """Raise unless `conform` can bring the rows of `title` to the format of `example`."""
    # Bare rows may be descriptors of any kind.
    are_known = all(one.descriptor or len(one.shape) > 1 for one in (given, wanted))
    if are_known and given.descriptor != wanted.descriptor:
        raise InputError(
            f"{title} holds {preparation(given)}, and {example} is {preparation(wanted)}. "
            "Ingest both with the same options."
        )
    redrawable = len(given.shape) > 1 and (wanted.resize or given.shape[:2] == wanted.shape[:2])
    if not _same_shape(given, wanted) and not redrawable:
        raise InputError(
            f"The images of {title} are {given.size}, but {example} is {wanted.size}. "
            "Ingest them with `size`, so that all have one size."
        )
    if _reorders(given, wanted) and sorted(given.headings) != sorted(set(wanted.headings)):
        raise InputError(
            f"The columns of {title} are {', '.join(given.headings[:12])}, and those of {example} "
            f"are {', '.join(wanted.headings[:12])}. Give them the same headings."
        )
    if given.equalize and not wanted.equalize:
        raise InputError(f"{title} is equalised and {example} is not. Ingest both the same way.")
    kinds = {(one.dtype == "uint8", one.white, len(one.shape)) for one in (given, wanted)}
    if kinds == {(True, 255, 1), (False, 1, 1)}:
        raise InputError(
            f"Of {title} and {example}, one holds bytes and one runs from 0 to 1. If both are "
            "pictures, ingest them with `shape`. If not, give both the same type."
        )
    unknown_target = given.dtype == "uint8" and wanted.white is None and len(wanted.shape) > 1
    if unknown_target or (needs_redrawing(given, wanted) and given.white is None):
        raise _scale_error(title, example)


def check_storable(given: ImageFormat, stored: ImageFormat, title: str, example: str) -> None:
    check_comparable(given, stored, title, example)
    if stored.aligned and not given.aligned:
        raise InputError(f"The rows of {title} cannot be aligned, but {example} is aligned.")
    if (given.white is None) != (stored.white is None) and len(stored.shape) > 1:
        raise _scale_error(title, example)


def joint_format(one: ImageFormat, other: ImageFormat, title: str, second: str) -> ImageFormat:
    """That of both sets of rows as they are. Raises if they were not prepared alike."""
    is_picture = len(one.shape) > 1 or len(other.shape) > 1
    differences = {
        f"their sizes are {one.size} and {other.size}": not _same_shape(one, other),
        "only one is equalised": one.equalize != other.equalize,
        "only one is aligned": one.aligned != other.aligned,
        "their faces were not found by the same detector": one.detector != other.detector,
        "one is cropped, and one stretched": {one.resize, other.resize} == {"crop", "stretch"},
        "their values are on different scales": is_picture and one.white != other.white,
        "their columns have other headings, or another order": _reorders(one, other),
    }
    for difference in (text for text, holds in differences.items() if holds):
        raise InputError(
            f"The images of {title} and of {second} were prepared differently: {difference}. "
            "Ingest both in the same way."
        )
    check_comparable(other, one, second, title)
    return replace(
        one,
        shape=max(one.shape, other.shape, key=len),
        dtype=np.result_type(one.dtype, other.dtype).name,
        resize=one.resize or other.resize,
        headings=one.headings or other.headings,
        descriptor=one.descriptor or other.descriptor,
    )


def conform(rows: np.ndarray, given: ImageFormat, wanted: ImageFormat) -> np.ndarray:
    """Flat rows with the size, the preprocessing and the scale of `wanted`."""
    if _reorders(given, wanted):
        return rows[:, [given.headings.index(heading) for heading in wanted.headings]]
    if needs_redrawing(given, wanted):
        return _redrawn(rows, given, wanted)
    if not _rescales(given, wanted):
        return rows
    _check_range(rows, given)
    scaled = rows.astype(np.float64) * (wanted.white or 1) / (given.white or 1)
    if np.dtype(wanted.dtype).kind != "f":
        if is_finite(scaled):
            return in_type(scaled, wanted, "")
        # A complete row comes out the same whether or not its neighbours have gaps.
        is_complete = np.isfinite(scaled).all(axis=1)
        scaled[is_complete] = in_type(scaled[is_complete], wanted, "")
    return scaled.astype(np.result_type(wanted.dtype, np.float32))


def in_type(rows: np.ndarray, stored: ImageFormat, title: str) -> np.ndarray:
    """Pictures are rounded to a store's greys. Any other values are kept exactly, or refused."""
    dtype, is_picture = np.dtype(stored.dtype), bool(stored.white) and len(stored.shape) > 1
    if rows.dtype == dtype:
        return rows
    if is_picture and dtype.kind != "f" and is_finite(rows):
        _check_range(rows, stored)
        return np.rint(rows).clip(0, stored.white).astype(dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        converted = rows.astype(dtype)
    wider = np.result_type(dtype, np.float32 if is_picture else rows.dtype)
    if wider != dtype and not np.array_equal(converted, rows, equal_nan=True):
        raise TooNarrowError(f"The values of {title} do not fit in {dtype}", wider.name)
    return converted


def as_greys(rows: np.ndarray, given: ImageFormat) -> np.ndarray:
    _check_range(rows, given)
    if rows.dtype == np.uint8 and given.white != 1:
        return rows
    return np.rint(rows * (255 / (given.white or 255))).clip(0, 255).astype(np.uint8)


def conformed(data: Dataset, wanted: ImageFormat, title: str, example: str) -> Dataset:
    check_comparable(data.format, wanted, title, example)
    if any(differs(data.format, wanted) for differs in (needs_redrawing, _rescales, _reorders)):
        return _Conformed(data, wanted, data.ids)
    return data


@dataclass(frozen=True)
class _Conformed(View):
    @property
    def slab_bytes(self) -> int:
        return 4 * self.inner.slab_bytes

    def slabs(self) -> Iterator[np.ndarray]:
        given, rows = self.inner.format, max(self.inner.chunk_rows, 64)
        # Only redrawing would hide a gap from whoever reads these rows.
        is_redrawn = needs_redrawing(given, self.format)
        blocks = self.inner.blocks(rows) if is_redrawn else self.inner.unchecked_blocks(rows)
        return (conform(block, given, self.format) for block in blocks)


def _same_shape(given: ImageFormat, wanted: ImageFormat) -> bool:
    flat = 1 in (len(given.shape), len(wanted.shape))
    return given.n_features == wanted.n_features if flat else given.shape == wanted.shape


def needs_redrawing(given: ImageFormat, wanted: ImageFormat) -> bool:
    return not _same_shape(given, wanted) or (wanted.equalize and not given.equalize)


def _reorders(given: ImageFormat, wanted: ImageFormat) -> bool:
    return bool(given.headings and wanted.headings and given.headings != wanted.headings)


def _rescales(given: ImageFormat, wanted: ImageFormat) -> bool:
    """Flat rows can be any features, whose range says nothing of their scale."""
    is_picture = len(given.shape) > 1 or len(wanted.shape) > 1
    return bool(is_picture and given.white and wanted.white and given.white != wanted.white)


def _check_range(rows: np.ndarray, scale: ImageFormat) -> None:
    """The scale was judged by the first rows alone."""
    low, high = (float(end.reduce(rows, None, initial=0)) for end in (np.fmin, np.fmax))
    if scale.white and not is_within(low, high, scale.white):
        raise InputError(
            f"Some images have values from {low:g} to {high:g}, where others run from 0 to "
            f"{scale.white}. Bring them all to one scale."
        )


def _redrawn(rows: np.ndarray, given: ImageFormat, wanted: ImageFormat) -> np.ndarray:
    from PIL import Image

    from bigsub.data.pictures import prepare

    shape = wanted.shape if _same_shape(given, wanted) else given.shape
    out = np.empty((len(rows), wanted.n_features), wanted.dtype)
    for number, greys in enumerate(as_greys(rows, given)):
        out[number] = prepare(Image.fromarray(greys.reshape(shape)), wanted).ravel()
    return out


def preparation(stored: ImageFormat) -> str:
    """In words, such as "lbp features of detected faces"."""
    network = stored.descriptor and stored.descriptor.network
    name = f"features by {network.path} ({network.sha256[:8]})" if network else "lbp features"
    faces = "detected faces" if stored.picture.detector else "whole images"
    return f"{name if stored.descriptor else 'pixels'} of {faces}"


def _scale_error(title: str, example: str) -> InputError:
    return InputError(
        f"{title} and {example} are not on one scale: one of them runs neither from 0 to 255 nor "
        "from 0 to 1. Scale it to one of those ranges."
    )
