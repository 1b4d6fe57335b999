"""`bigsub draw`: a model's mean face and components, as one picture."""

from dataclasses import dataclass

from bigsub.errors import InputError, check_count
from bigsub.methods.projection import Linear
from bigsub.methods.published import Published
from bigsub.output.faces import contact_sheet
from bigsub.output.files import check_output, replacing
from bigsub.output.sections import component_faces
from bigsub.storage.place import Location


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
    """Save one picture of a model's mean face and its first components.

    Parameters
    ----------
    model : str or path-like
        The model's folder.
    out : str or path-like
        The .png, .jpg or .jpeg file to write.
    count : int, default=23
        The largest number of components to draw.
    version : int, default=None
        The version of the model. By default, it is the published one.
    overwrite : bool, default=False
        Whether to replace `out` if it exists.

    Returns
    -------
    result : Drawn
        Its fields are `out`, `version` and `n_components` (the number drawn).

    Raises
    ------
    ValueError
        If the model is a kernel model, or was fitted on flat rows.

    Examples
    --------
    >>> import bigsub
    >>> from sklearn.datasets import load_digits
    >>> bigsub.IncrementalPCA(10).fit(load_digits().images).save("model")
    >>> bigsub.draw("model", "components.png", count=5)
    Drawn(out='components.png', n_components=5, version=1)
    """
    check_count("count", count)
    path = check_output(out, (".png", ".jpg", ".jpeg"), overwrite)
    published = Published.open(model, version).shown()
    projection, shape = published.projection, published.format.shape
    if not isinstance(projection, Linear):
        raise InputError("A kernel model's components are not images, so there is nothing to draw.")
    if len(shape) == 1:
        raise InputError(f"{model} was fitted on flat rows, so its components have no shape.")

    tiles = component_faces(projection, shape, count)
    with replacing(path) as draft:
        contact_sheet(tiles).save(draft)
    return Drawn(str(out), min(count, projection.rank), published.version.number)
