"""Small charts, and their geometry on the report's page."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

WIDTH, HEIGHT = 560, 320
LEFT, RIGHT, TOP, BOTTOM = 84, WIDTH - 16, 12, HEIGHT - 48


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: list[float]
    log: bool = False
    #: Of the ticks 0, 1, 2 and so on, if they stand for things.
    names: tuple[str, ...] = ()

    @classmethod
    def linear(
        cls, title: str, values: Sequence[float] | np.ndarray, *, whole: bool = False
    ) -> Axis:
        low, high = float(np.min(values)), float(np.max(values))
        margin = 0.04 * (high - low) or 0.05 * abs(high) or 1.0
        low, high = low - margin, high + margin
        unit = 10.0 ** math.floor(math.log10((high - low) / 6))
        step = next(unit * size for size in (1, 2, 5, 10) if (high - low) / (unit * size) <= 7)
        step = max(step, 1) if whole else step
        counts = range(math.ceil(low / step), math.floor(high / step) + 1)
        return cls(title, low, high, [count * step for count in counts])

    @classmethod
    def logarithmic(cls, title: str, values: np.ndarray) -> Axis:
        low, high = float(values.min()) / 1.3, float(values.max()) * 1.3
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        sizes = (1, 2, 5) if len(powers) < 5 else (1,)
        ticks = [size * 10.0**power for power in powers[:: len(powers) // 9 + 1] for size in sizes]
        return cls(title, low, high, [tick for tick in ticks if low <= tick <= high], log=True)

    def label(self, value: float) -> str:
        if self.names:
            return self.names[int(value)]
        if not value or max(map(abs, self.ticks)) < 1e6:
            return f"{value:,.6g}"
        digits, _, power = f"{value:.2e}".partition("e")
        return f"{float(digits):g}e{int(power)}"

    def share(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        scale = np.log if self.log else np.asarray
        return (scale(values) - scale(self.low)) / (scale(self.high) - scale(self.low))


@dataclass(frozen=True)
class Line:
    xs: np.ndarray
    ys: np.ndarray
    #: Its number in the palette; 0 is grey.
    colour: int = 1
    #: Whether a figure marks its points.
    is_marked: bool = False


@dataclass(frozen=True)
class Band:
    xs: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    colour: int = 1
    #: Whether a figure has a bar at each point instead. Along a named y axis, `xs` are its places.
    is_bars: bool = False

    @property
    def outline(self) -> Line:
        return Line(np.r_[self.xs, self.xs[::-1]], np.r_[self.lows, self.highs[::-1]])


@dataclass(frozen=True)
class Dot:
    #: On the page.
    x: float
    y: float
    colour: int
    title: str


@dataclass
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: list[Line] = field(default_factory=list)
    bands: list[Band] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)

    @classmethod
    def of_series(cls, title: str, x_title: str, y_title: str, series: dict[int, float]) -> Chart:
        xs, ys = np.array(list(series)), np.array(list(series.values()))
        chart = cls(title, Axis.linear(x_title, xs, whole=True), Axis.linear(y_title, ys))
        chart.lines.append(Line(xs, ys, is_marked=True))
        chart.add_dots(xs, ys, [1] * len(xs), [f"{x}: {y:.3g}" for x, y in series.items()])
        return chart

    def x_ticks(self) -> list[tuple[float, str]]:
        return list(zip(self._across(self.x.ticks), map(self.x.label, self.x.ticks), strict=True))

    def y_ticks(self) -> list[tuple[float, str]]:
        return list(zip(self._down(self.y.ticks), map(self.y.label, self.y.ticks), strict=True))

    def add_dots(
        self, xs: np.ndarray, ys: np.ndarray, colours: Sequence[int], titles: Sequence[str]
    ) -> None:
        self.dots += map(Dot, self._across(xs), self._down(ys), colours, titles)

    def points(self, line: Line) -> str:
        return " ".join(map("{},{}".format, self._across(line.xs), self._down(line.ys)))

    def _across(self, values: Sequence[float] | np.ndarray) -> list[float]:
        return (LEFT + self.x.share(values) * (RIGHT - LEFT)).round(1).tolist()

    def _down(self, values: Sequence[float] | np.ndarray) -> list[float]:
        return (BOTTOM - self.y.share(values) * (BOTTOM - TOP)).round(1).tolist()
