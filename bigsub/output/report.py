"""`bigsub report`: a model as one self-contained page."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath

from bigsub.data.opening import Data
from bigsub.errors import check_count
from bigsub.execution.compute import Compute
from bigsub.messages import Progress, silent
from bigsub.methods.published import Published
from bigsub.methods.registry import method_named
from bigsub.output.files import check_output, replacing
from bigsub.output.page import Section, render
from bigsub.output.subject import NothingToShowError, Subject, open_subject
from bigsub.storage.model import Model
from bigsub.storage.place import Location
from bigsub.storage.text import UNLABELLED

MOST_FACES = 100
COMPONENTS_SHOWN, MOST_RECONSTRUCTIONS = 23, 6


@dataclass(frozen=True)
class Reported:
    out: str
    version: int
    n_photographs: int


def report(
    model: Location,
    out: Location,
    *,
    test: Location | Data | None = None,
    faces: int = 8,
    version: int | None = None,
    overwrite: bool = False,
    compute: Compute | None = None,
    progress: Progress = silent,
) -> Reported:
    """Write a self-contained web page about a model.

    It shows the components, their variances, reconstructions, a scatter plot of the features, the
    threshold with both of its error rates, and the changes between versions.

    Parameters
    ----------
    model : str or path-like
        The model's folder.
    out : str or path-like
        The .html file to write.
    test : str, path-like or Data, default=None
        Labelled images that the model was not fitted on. They add the accuracy, the worst
        mistakes and the ROC to the page. They may be in a folder or an archive, as for `evaluate`.
    faces : int, default=8
        The largest number of mistakes to show as photographs, from 0 to 100. It also limits the
        reconstructions, of which there are at most 6. With 0, the page has no photographs.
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
    result : Reported
        Its fields are `out`, `version` and `n_photographs` (the number embedded in the page).

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> np.savez("digits.npz", images=digits.images, labels=digits.target)
    >>> _ = bigsub.ingest("digits.npz", "store")
    >>> _ = bigsub.fit("store", "model", n_components=10)
    >>> bigsub.report("model", "report.html", faces=0)
    Reported(out='report.html', version=1, n_photographs=0)
    """
    check_count("faces", faces, least=0, most=MOST_FACES)
    path, opened = check_output(out, (".html", ".htm"), overwrite), Model(model)
    published = Published.of(opened, version).shown()
    with open_subject(published, test, compute, progress) as subject:
        parts = list(_sections(subject, opened, faces))
        facts = _facts(subject)
    title = f"{opened.folder.name}, version {published.version.number}"
    with replacing(path) as draft:
        draft.write_text(render(title, facts, parts), "utf-8")
    return Reported(str(out), published.version.number, sum(part.n_photographs for part in parts))


def _sections(subject: Subject, model: Model, faces: int) -> Iterator[Section]:
    """Those that it can give."""
    for make in (
        partial(subject.components, COMPONENTS_SHOWN),
        subject.spectrum,
        subject.scatter,
        partial(subject.reconstructions, min(faces, MOST_RECONSTRUCTIONS)),
        subject.ranks,
        partial(subject.mistakes, faces),
        subject.roc,
        subject.threshold,
        partial(subject.versions, model),
    ):
        with suppress(NothingToShowError):
            yield make()


def _facts(subject: Subject) -> dict[str, str]:
    version, scree = subject.published.version, subject.published.projection.scree()
    stored = version.snapshot.format
    facts = {
        "Method": method_named(version.snapshot.method).title,
        "Images": f"{version.snapshot.n_samples:,} of {stored.picture.size}",
        "Components": f"{version.summary['n_components']:,}",
    } | (scree.totals if scree else {})
    if stored.descriptor:
        facts["Features"] = PurePath(stored.features).name
    if subject.training:
        facts["Labels"] = f"{len(set(subject.training.labels()) - {UNLABELLED}):,}"
    if subject.test:
        facts["Accuracy"] = f"{subject.scores.accuracy:.1%}"
    return facts
