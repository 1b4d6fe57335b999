"""Rows of numbers, as pictures."""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from bigsub.storage.image_format import ImageFormat

TILE_HEIGHT = 128
CAPTION_HEIGHT = 22
GAP = 8
COLUMNS = 8


def stretched(row: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    """With the darkest value black and the brightest white."""
    span = float(np.ptp(row)) or 1.0
    return _picture((row - row.min()) / span, shape)


def photograph(row: np.ndarray, stored: ImageFormat) -> Image.Image:
    return (
        _picture(row / stored.white, stored.shape) if stored.white else stretched(row, stored.shape)
    )


def signed(row: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    """With zero as mid grey."""
    reach = float(np.quantile(np.abs(row), 0.998)) or float(np.abs(row).max()) or 1.0
    return _picture(0.5 + row / (2 * reach), shape)


def contact_sheet(tiles: list[tuple[str, Image.Image]]) -> Image.Image:
    """Captioned pictures of one size, in rows."""
    first = tiles[0][1]
    scale = TILE_HEIGHT / max(first.height, first.width / 2)
    width, height = max(round(first.width * scale), 1), max(round(first.height * scale), 1)
    across, down = max(width, 88) + GAP, height + CAPTION_HEIGHT + GAP
    size = min(len(tiles), COLUMNS) * across + GAP, math.ceil(len(tiles) / COLUMNS) * down + GAP
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for number, (caption, picture) in enumerate(tiles):
        left, top = GAP + number % COLUMNS * across, GAP + number // COLUMNS * down
        sheet.paste(picture.resize((width, height), Image.Resampling.BICUBIC), (left, top))
        pen.text((left + width / 2, top + height + 4), caption, "black", font, anchor="ma")
    return sheet


def _picture(values: np.ndarray, shape: tuple[int, ...]) -> Image.Image:
    return Image.fromarray(np.rint(255 * values.clip(0, 1)).astype(np.uint8).reshape(shape))
