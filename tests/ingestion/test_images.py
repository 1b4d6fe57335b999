import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from bigsub.data.pictures import BadImageError, equalize, prepare
from bigsub.ingestion.decoding import NoImageError, decode
from bigsub.storage.image_format import ImageFormat

GREYS = np.arange(240, dtype=np.uint8).reshape(12, 20)


def saved(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def read(content, **options):
    return prepare(
        decode("x", content), ImageFormat(options.pop("shape", (1, 1)), "uint8", **options)
    )


@pytest.mark.parametrize("format", ["PNG", "PPM", "TIFF", "BMP", "GIF"])
@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_greys_survive_any_lossless_form(format, mode):
    image = Image.fromarray(GREYS).convert("RGB" if (format, mode) == ("PPM", "P") else mode)
    assert_array_equal(read(saved(image, format)), GREYS)


@pytest.mark.parametrize("format", ["PNG", "PPM", "TIFF"])
def test_16_bit_greys_are_scaled_not_clipped(format):
    assert_array_equal(read(saved(Image.fromarray(GREYS.astype(np.uint16) * 257), format)), GREYS)


def test_what_is_transparent_becomes_white():
    alpha = np.where(GREYS < 100, 0, 255).astype(np.uint8)
    image = Image.merge("LA", [Image.fromarray(GREYS), Image.fromarray(alpha)])
    assert_array_equal(read(saved(image)), np.where(GREYS < 100, 255, GREYS))


def test_exif_rotation_is_honoured():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert_array_equal(read(saved(Image.fromarray(np.rot90(GREYS)), exif=exif)), GREYS)


def test_resizing_crops_and_keeps_a_circle_round():
    y, x = np.mgrid[-50:50, -100:100]
    disc = Image.fromarray(np.uint8(255) * (np.hypot(x, y) < 30))
    bright = read(saved(disc), shape=(40, 40), resize="crop") > 127
    assert abs(bright.any(axis=0).sum() - bright.any(axis=1).sum()) <= 1


def test_equalising_spreads_ranks_evenly_even_in_a_small_image():
    small = (100 + np.arange(16).reshape(4, 4) ** 2 // 2 + np.arange(16).reshape(4, 4)).astype("u1")
    assert_array_equal(equalize(small).ravel(), np.arange(16) * 17)
    assert_array_equal(equalize(np.full((3, 3), 7, np.uint8)), 7)


def test_a_pgm_with_converted_line_ends_is_refused():
    content = saved(Image.fromarray(GREYS), "PPM")
    with pytest.raises(BadImageError, match="longer than its header"):
        decode("a.pgm", content.replace(b"\n", b"\r\n"))


@pytest.mark.parametrize("content", [b"", b"<html>", saved(Image.fromarray(GREYS))[:46]])
def test_a_file_named_as_an_image_must_be_one(content):
    with pytest.raises(BadImageError):
        decode("a.PNG", content)


@pytest.mark.parametrize("content", [b"", b"Notes\n", b"P1 is the first person\n", b"BMW drivers"])
def test_text_is_no_image(content):
    with pytest.raises(NoImageError):
        decode("notes.txt", content)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("how", [{"subsampling": 0}, {"subsampling": 1}, {}, {"progressive": True}])
def test_small_jpegs_have_the_pixels_that_pillow_reads(mode, how):
    noise = np.random.default_rng(0).integers(0, 256, (37, 23, 3), np.uint8)
    Image.fromarray(noise).convert(mode).save(file := io.BytesIO(), "JPEG", **how)
    found = decode("a.jpg", file.getvalue()).convert("RGB")
    assert np.array_equal(found, Image.open(file).convert("RGB"))
