"""`bigsub draw`: one picture of a model, fit for print."""

from collections.abc import Callable
from dataclasses import dataclass

from bigsub.data.opening import Data
from bigsub.errors import InputError, check_choice, check_count
from bigsub.execution.compute import Compute
from bigsub.messages import Progress, silent
from bigsub.methods.published import Published
from bigsub.output.figures import SUFFIXES, Paper, save_figure
from bigsub.output.files import check_output, replacing
from bigsub.output.page import Section
from bigsub.output.report import COMPONENTS_SHOWN, MOST_RECONSTRUCTIONS
from bigsub.output.subject import open_subject
from bigsub.storage.place import Location

#: Each kind of picture, and the options that it takes.
KINDS = {
    "components": {"count"},
    "spectrum": set(),
    "reconstructions": {"count", "test"},
    "cmc": {"test"},
    "roc": {"test", "pairs"},
}
MOST_FACES = 1000


@dataclass(frozen=True)
class Drawn:
    out: str
    kind: str
    #: Those drawn as faces, or else all of the model's.
    n_components: int
    version: int


def draw(
    model: Location,
    out: Location,
    *,
    kind: str = "components",
    count: int | None = None,
    test: Location | Data | None = None,
    pairs: Location | None = None,
    width: str | float | None = None,
    height: str | float | None = None,
    dpi: int = 200,
    version: int | None = None,
    overwrite: bool = False,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Drawn:
    """Save one picture of a model: its component faces, or a chart.

    Parameters
    ----------
    model : str or path-like
        The model's folder.
    out : str or path-like
        The .png, .jpg, .svg or .pdf file to write.
    kind : {"components", "spectrum", "reconstructions", "cmc", "roc"}, default="components"
        The mean face and the first components; their variances, with the certificate's band; some
        images rebuilt from them; the accuracy at each rank; or the ROC of pairs of images.
    count : int, default=None
        The largest number of components to draw, 23 by default; or of images to rebuild, 6.
    test : str, path-like or Data, default=None
        Held-out images, as for `evaluate`. "cmc" and "roc" need them, and "reconstructions" uses
        them in the place of training images.
    pairs : str or path-like, default=None
        For "roc": a file that lists pairs of the test images. By default, test images are paired
        with training images.
    width : str or number, default=None
        Such as "8.5cm", "3.5in" or "1200px". A number counts pixels. The default is 6 inches.
    height : str or number, default=None
        In the same form. By default, it follows from the width.
    dpi : int, default=200
        The pixels in an inch.
    version : int, default=None
        The version of the model. By default, it is the published one.
    overwrite : bool, default=False
        Whether to replace `out` if it exists.
    compute : Compute, default=None
        Where to compute. By default, this machine's cores are used.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Drawn
        Its fields are `out`, `kind`, `version` and `n_components` (the number drawn).

    Raises
    ------
    ValueError
        If the model cannot give that picture, as one of flat rows cannot give faces.

    Examples
    --------
    >>> import bigsub
    >>> from sklearn.datasets import load_digits
    >>> bigsub.IncrementalPCA(10).fit(load_digits().images).save("model")
    >>> bigsub.draw("model", "components.png", count=5).n_components
    5
    >>> bigsub.draw("model", "spectrum.pdf", kind="spectrum", width="8.5cm")
    Drawn(out='spectrum.pdf', kind='spectrum', n_components=10, version=1)
    """
    check_choice("kind", kind, KINDS)
    check_count("count", count, most=MOST_FACES)
    for name, given in {"count": count, "test": test, "pairs": pairs}.items():
        if given is not None and name not in KINDS[kind]:
            raise InputError(f"`{name}` does not apply to `kind={kind!r}`. Leave it out.")
    path, paper = check_output(out, SUFFIXES, overwrite), Paper.of(width, height, dpi)
    published = Published.open(model, version).shown()
    with open_subject(published, test, compute, progress) as subject:
        makers: dict[str, Callable[[], Section]] = {
            "components": lambda: subject.components(count or COMPONENTS_SHOWN),
            "spectrum": subject.spectrum,
            "reconstructions": lambda: subject.reconstructions(count or MOST_RECONSTRUCTIONS),
            "cmc": subject.ranks,
            "roc": lambda: subject.roc(pairs),
        }
        section = makers[kind]()
    with replacing(path) as draft:
        save_figure(section, draft, paper)
    rank = published.projection.rank
    drawn = min(count or COMPONENTS_SHOWN, rank) if kind == "components" else rank
    return Drawn(str(out), kind, drawn, published.version.number)
