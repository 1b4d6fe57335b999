"""`bigsub fit`."""

import time
from dataclasses import dataclass
from typing import Any

from bigsub.data.opening import Data
from bigsub.execution.budget import BASELINE_BYTES, Budget
from bigsub.execution.compute import Compute
from bigsub.messages import Progress, counted, note, silent
from bigsub.methods.plan import Plan
from bigsub.storage.image_format import ImageFormat
from bigsub.storage.place import Location
from bigsub.training.request import FitRequest
from bigsub.training.trainer import Trainer


@dataclass(frozen=True)
class Fitted:
    method: str
    n_components: int
    n_samples: int
    #: By this call. A refining pass reads every row once more.
    rows_read: int
    version: int
    #: False if nothing was new.
    published: bool
    seconds: float
    summary: dict[str, Any]


@dataclass(frozen=True)
class Preview:
    """The plan with which a fit begins. Refining passes, or a rebuild, may follow it."""

    schedule: str
    rows: int
    tasks: int
    bytes_to_read: int
    #: For a worker with one thread.
    worker_bytes: int
    coordinator_bytes: int
    checkpoint_bytes: int


def fit(
    data: Location | Data,
    model: Location,
    *,
    method: str | None = None,
    refine: int = 0,
    constraints: Location | None = None,
    dry_run: bool = False,
    compute: Compute | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Fitted | Preview:
    """Start, resume or update a model, and publish the result as a new version.

    An update learns only the images that are new, and writes nothing if there are none. After an
    interruption, the same call resumes from the last checkpoint.

    Parameters
    ----------
    data : str, path-like or Data
        All the images, old and new: a store, a Zarr array, an HDF5 file or a .npy file. For an
        array in memory, use an estimator such as `IncrementalPCA`.
    model : str or path-like
        The model's folder. It is created if it does not exist.
    method : {"pca", "kpca", "fisher", "icdca", "ccipca"}, default=None
        How the model learns. By default, an existing model keeps its method, and a new one uses
        "pca", or "icdca" if you give `constraints`.
    refine : int, default=0
        The number of extra passes over all the images, for accuracy and a much tighter
        certificate. It applies to "pca" and "kpca".
    constraints : str or path-like, default=None
        For "icdca": a file with a link on each line, such as ``s1/1.jpg,s1/2.jpg,must`` or
        ``s1/1.jpg,s2/7.jpg,cannot``.
    dry_run : bool, default=False
        Whether to return the plan, and write nothing.
    compute : Compute, default=None
        Where to compute. By default, this machine's cores are used.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.
    **settings
        The settings of the method, which are listed below. A model remembers them, so you need not
        repeat them, and you cannot change any but `tolerance` and `weights`. None is the same as
        leaving a setting out.

    Returns
    -------
    result : Fitted or Preview
        The main fields are `version`, `n_components`, `n_samples`, `rows_read`, `published` (False
        if nothing was new) and `summary`. With `dry_run`, they are `rows`, `tasks`, `bytes_to_read`
        and `worker_bytes`. See docs/json.md.

    Other Parameters
    ----------------
    n_components : int or float
        For every method: the number of components. The default is 100 for "pca", "kpca" and
        "ccipca". For "fisher" and "icdca", it is one fewer than the number of classes, up to 100.
        For "pca", a fraction such as 0.95 gives as many as hold that share of the variance.
    spare : int, default=None
        For all but "ccipca": the number of extra components that are kept while fitting. The
        method's estimator describes the default.
    block_size : int, default=None
        For all but "ccipca": the number of images in each update, which the estimators call
        `batch_size`. By default, bigsub chooses it.
    half_life : float, default=None
        For all but "ccipca": halve an image's weight for every `half_life` images that follow it.
    tolerance : float, default=None
        For "pca" and "kpca": make as many passes as it takes to certify that every variance is
        within this fraction of the true one, such as 1e-3.
    center : {"running", "fixed", "none"}, default="running"
        For "pca" and "kpca": subtract the mean of all images, that of the first block, or nothing.
    schedule : {"fold", "stream"}
        For "pca" and "kpca": with "fold", tasks summarise different images, and the summaries are
        merged. With "stream", all tasks work on the same block. The default for "pca" is "fold". An
        exact kernel model uses "stream", and one with landmarks uses "fold".
    whiten : bool, default=False
        For "pca": whether to scale each feature to unit variance.
    standardize : bool, default=False
        For "pca": whether to divide each column by its standard deviation.
    missing : {"error", "impute"}, default="error"
        For "pca": whether NaN is an error, or is filled in from the subspace.
    weights : str or path-like, default=None
        For "pca": a file with a weight for each image, or the name of an array or column of them.
    kernel : {"rbf", "exponential", "poly", "cosine", "linear"}, default="rbf"
        For "kpca": the kernel, as in `IncrementalKernelPCA`.
    gamma : float, default=None
        For "kpca": the scale of the "rbf", "exponential" and "poly" kernels. By default, it is
        computed from the first data.
    degree : int, default=3
        For "kpca": the degree of the "poly" kernel.
    coef0 : float, default=1.0
        For "kpca": the constant in the "poly" kernel.
    landmarks : int, "auto" or "none", default="auto"
        For "kpca": the number of landmarks, as in `IncrementalKernelPCA`. For a model that is exact
        at any size, give the string "none".
    n_pca : int, default=None
        For "fisher": the number of principal components that are kept before LDA. The default is
        100 for pictures, and all of them for a table.
    units : {"auto", "shared", "own"}, default="auto"
        For "fisher" and "icdca": whether the columns share one unit, as pixels do, or each has its
        own. "auto" decides from the data.
    amnesic : float, default=2.0
        For "ccipca": a new image gets ``1 + amnesic`` times its equal share of the weight.

    Raises
    ------
    ValueError
        If a setting does not apply to the method, or differs from the model's own; or if
        `tolerance` cannot be reached, in which case nothing is published.

    Examples
    --------
    >>> import bigsub, numpy as np
    >>> from sklearn.datasets import load_digits
    >>> images = load_digits().images
    >>> np.save("digits.npy", images[:1000])
    >>> bigsub.fit("digits.npy", "model", n_components=10).version
    1
    >>> np.save("digits.npy", images)  # the same rows, and 797 more
    >>> result = bigsub.fit("digits.npy", "model")
    >>> result.version, result.n_samples, result.rows_read
    (2, 1797, 797)
    """
    started = time.monotonic()
    trainer = Trainer(data, model, FitRequest(method, refine or 0, constraints, settings))
    rows = trainer.data.rows
    with (compute or Compute()).runner(rows, places=[model], progress=progress) as runner:
        if dry_run:
            return _preview(trainer.plan(runner) or Plan(list), rows.format, runner.budget)
        new = trainer.train(runner)
    version = trainer.model.version()
    found, asked = version.summary["n_components"], version.snapshot.settings.get("n_components")
    asked = int(asked or 0)
    if new and new.rank < (asked or found):
        rest = f" The model has {found}: the others have no variance." * (found > new.rank)
        note(f"The data has only {counted(new.rank, 'component')}, not {asked or found}.{rest}")
    return Fitted(
        method=trainer.method.name,
        n_components=found,
        n_samples=version.snapshot.n_samples,
        rows_read=trainer.rows_read,
        version=version.number,
        published=new is not None,
        seconds=time.monotonic() - started,
        summary=version.summary,
    )


def _preview(plan: Plan[Any], stored: ImageFormat, budget: Budget) -> Preview:
    if plan.rows:
        budget.require(plan.needs)
    read = (plan.rows + plan.rows_reread) * stored.row_bytes
    memory = BASELINE_BYTES + plan.needs.task, BASELINE_BYTES + plan.needs.coordinator
    return Preview(plan.schedule, plan.rows, plan.tasks, read, *memory, plan.checkpoint_bytes)
