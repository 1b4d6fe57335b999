"""A section of a report as a figure of its own, for print."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bigsub.errors import InputError, check_count
from bigsub.output.charts import Chart
from bigsub.output.page import Section, Tile

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = ".png", ".jpg", ".jpeg", ".svg", ".pdf"
#: As on the report's page. Most are Okabe and Ito's, which the colour-blind can tell apart.
COLOURS = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#222222", "#7a4fd1"
MARKERS = "osD^vPX"
USUAL_INCHES, LEAST_INCHES, MOST_PIXELS = 6.0, 1.0, 12_000
CHART_ASPECT, FONT_POINTS = 0.66, 8
_PER_INCH = {"in": 1, "cm": 2.54, "mm": 25.4, "pt": 72}
#: Text stays text, in a form that journals accept; and the same figure gives the same file.
_STYLE = {
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "bigsub",
    "text.parse_math": False,
    "text.usetex": False,
}
_UNDATED = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


@dataclass(frozen=True)
class Paper:
    """A figure's size in inches. Without a height, it has the one that suits it."""

    width: float | None = None
    height: float | None = None
    dpi: int = 200

    @classmethod
    def of(cls, width: str | float | None, height: str | float | None, dpi: int) -> "Paper":
        check_count("dpi", dpi, least=30, most=2400)
        paper = cls(_inches("width", width, dpi), _inches("height", height, dpi), dpi)
        paper.size(CHART_ASPECT)
        return paper

    def size(self, aspect: float) -> tuple[float, float]:
        """`aspect` is the height that suits a width of 1."""
        width = self.width or (self.height / aspect if self.height else USUAL_INCHES)
        size = width, self.height or width * aspect
        if max(size) * self.dpi > MOST_PIXELS:
            raise InputError(f"A figure can have {MOST_PIXELS:,} pixels a side. Give less `dpi`.")
        return size


def save_figure(section: Section, path: Path, paper: Paper) -> None:
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]):
        figure = _plot(section, paper) if section.charts else _sheet(section.groups, paper)
        figure.savefig(path, dpi=paper.dpi, metadata=_UNDATED.get(path.suffix.lower()))


def _inches(name: str, given: str | float | None, dpi: int) -> float | None:
    if given is None:
        return None
    found = re.fullmatch(r"\s*(\d*[.,]?\d+)\s*(in|cm|mm|pt|px)?\s*", str(given).lower())
    inches = float(found[1].replace(",", ".")) / _PER_INCH.get(found[2], dpi) if found else 0.0
    if inches < LEAST_INCHES:
        raise InputError(
            f"`{name}` takes an inch or more, as in 8.5cm, 3.5in or 1200px, not {given!r}."
        )
    return inches


def _plot(section: Section, paper: Paper) -> "Figure":
    import matplotlib
    from matplotlib.figure import Figure

    width, height = paper.size(CHART_ASPECT)
    # In a small figure the text shrinks, or it would not fit. `save_figure` restores the setting.
    matplotlib.rcParams["font.size"] = points = FONT_POINTS * min(
        1, max(width / 2.8, 0.5), max(height / 1.6, 0.5)
    )
    texts = [text for _, text in section.legend]
    columns = max(int(72 * width / points / (4.5 + 0.6 * max(map(len, texts), default=0))), 1)
    legend = math.ceil(len(texts) / columns) * 1.6 * points / 72
    figure = Figure((width, paper.height or height + legend), layout="constrained")
    axes, chart = figure.add_subplot(), section.charts[0]
    for band in chart.bands:
        span, colour = (band.xs, band.lows, band.highs), _colour(band.colour)
        if band.is_bars:
            (axes.hlines if chart.y.names else axes.vlines)(
                *span, colors=colour, linewidth=0.8, alpha=0.6
            )
        else:
            axes.fill_between(*span, facecolor=colour, alpha=0.2)
    for line in chart.lines:
        marker = MARKERS[(line.colour - 1) % len(MARKERS)] * line.is_marked
        axes.plot(line.xs, line.ys, color=_colour(line.colour), marker=marker, markersize=3.5)
    _scale(axes, chart)
    axes.grid(alpha=0.3)
    if texts:
        figure.legend(axes.lines, texts, loc="outside upper center", ncols=columns, frameon=False)
    return figure


def _colour(number: int) -> str:
    return COLOURS[(number - 1) % len(COLOURS)]


def _scale(axes: Any, chart: Chart) -> None:
    for name, axis in {"x": chart.x, "y": chart.y}.items():
        axes.set(**{f"{name}scale": "log" if axis.log else "linear", f"{name}label": axis.title})
        getattr(axes, f"set_{name}ticks")(axis.ticks, list(map(axis.label, axis.ticks)))
        getattr(axes, f"set_{name}lim")(axis.low, axis.high)
    axes.minorticks_off()


def _sheet(groups: list[list[Tile]], paper: Paper) -> "Figure":
    """One group fills the rows in turn. Of several, each gets a column."""
    from matplotlib.figure import Figure

    tiles = [tile for row in zip(*groups, strict=True) for tile in row]
    shape = min(max(tiles[0].picture.height / tiles[0].picture.width, 0.25), 4)
    columns = len(groups)
    if columns == 1:
        breadth = paper.width / paper.height if paper.width and paper.height else 1.8
        columns = min(math.ceil(math.sqrt(len(tiles) * (shape + 0.25) * breadth)), len(tiles))
    rows = math.ceil(len(tiles) / columns)
    figure = Figure(size := paper.size(rows * (shape + 0.25) / columns))
    points = min(72 * size[0] / columns / 7, 72 * size[1] / rows / 7, 9)
    caption = 1.5 * points / 72 / size[1]
    for number, tile in enumerate(tiles):
        row, column = divmod(number, columns)
        left, bottom = (column + 0.04) / columns, 1 - (row + 1) / rows + caption
        axes = figure.add_axes((left, bottom, 0.92 / columns, 0.97 / rows - caption), anchor="S")
        axes.imshow(tile.picture.convert("RGB"), interpolation="none")
        axes.set_axis_off()
        axes.annotate(
            *(tile.caption, (0.5, 0), (0, -0.3 * points), "axes fraction", "offset points"),
            size=points,
            ha="center",
            va="top",
        )
    return figure
