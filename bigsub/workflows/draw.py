"""`bigsub draw`: a model's mean face and components, as one picture."""

from dataclasses import dataclass

from bigsub.display.faces import contact_sheet
from bigsub.display.sections import component_faces
from bigsub.errors import InputError
from bigsub.methods.checks import check_count
from bigsub.methods.projection import Linear
from bigsub.places import Location
from bigsub.workflows.outputs import check_output, replacing
from bigsub.workflows.published import Published


@dataclass(frozen=True)
class Drawn:
    out: str
    n_components: int
    version: int


def draw(
    model: Location,
    out: Location,
    *,
    count: int = 23,
    version: int | None = None,
    overwrite: bool = False,
) -> Drawn:
    """Save the mean face and the first `count` component faces as a PNG or JPEG."""
    check_count("--count", count)
    path = check_output(out, (".png", ".jpg", ".jpeg"), overwrite)
    published = Published.open(model, version).shown()
    projection, shape = published.projection, published.format.shape
    if not isinstance(projection, Linear):
        raise InputError("A kernel model's components are no images, so there is none to draw.")
    if len(shape) == 1:
        raise InputError(f"{model} was fitted on flat rows, so its components have no shape.")

    tiles = component_faces(projection, shape, count)
    with replacing(path) as draft:
        contact_sheet(tiles).save(draft)
    return Drawn(str(out), min(count, projection.rank), published.version.number)
