"""What a report shows, and the page that shows it."""

import base64
import io
from dataclasses import dataclass, field
from importlib import resources

import jinja2
from PIL import Image

from bigsub.output import charts
from bigsub.output.charts import Chart

MOST_TILE_PIXELS = 160


@dataclass(frozen=True)
class Tile:
    picture: Image.Image
    caption: str

    @property
    def url(self) -> str:
        small, file = self.picture.copy(), io.BytesIO()
        small.thumbnail((MOST_TILE_PIXELS, MOST_TILE_PIXELS))
        small.save(file, "PNG")
        return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


@dataclass
class Section:
    title: str
    text: str
    charts: list[Chart] = field(default_factory=list)
    #: Palette numbers, with what each stands for.
    legend: list[tuple[int, str]] = field(default_factory=list)
    #: Pictures that belong together.
    groups: list[list[Tile]] = field(default_factory=list)
    #: The first row is the headings.
    table: list[list[str]] = field(default_factory=list)
    n_photographs: int = 0
    #: Whether it takes the page's whole width.
    wide: bool = True


def render(title: str, facts: dict[str, str], sections: list[Section]) -> str:
    template = resources.files("bigsub.output").joinpath("page.html").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    photographs = sum(section.n_photographs for section in sections)
    return environment.from_string(template).render(
        title=title, facts=facts, sections=sections, photographs=photographs, frame=charts
    )
