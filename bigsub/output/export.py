"""`bigsub export`: a store or a model, as one file that needs no bigsub."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bigsub.data.store import open_store
from bigsub.errors import InputError
from bigsub.messages import Progress, silent
from bigsub.methods.published import Published
from bigsub.output.files import check_output, replacing
from bigsub.output.onnx_graph import onnx_bytes
from bigsub.output.tables import WRITERS, Table, write_table
from bigsub.storage.locations import resolve
from bigsub.storage.log import kind_of
from bigsub.storage.place import Location


@dataclass(frozen=True)
class Exported:
    kind: str
    out: str
    version: int


def export(
    path: Location,
    out: Location,
    *,
    version: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Exported:
    """Write a store or a model as plain arrays, which you can use without bigsub.

    A store is written as `images`, `labels` and `names`. A linear model has `mean` and
    `components`, and its features are ``(rows - mean) @ components.T``. For kernel models, see
    docs/data.md.

    Parameters
    ----------
    path : str or path-like
        The folder of a store or a model.
    out : str or path-like
        The file to write: .h5 or .npz, for a model also .onnx, and for a store also .zarr,
        .parquet, .csv or .npy. A .npy file holds only the images.
    version : int, default=None
        By default, it is a store's latest version, or a model's published one.
    overwrite : bool, default=False
        Whether to replace `out` if it exists.
    progress : callable, optional
        It is called as ``progress(stage, done, total)``, with the name of a stage and two counts.

    Returns
    -------
    result : Exported
        Its fields are `kind` ("store" or "model"), `out` and `version`.

    Examples
    --------
    >>> import numpy as np
    >>> import bigsub
    >>> from sklearn.datasets import load_digits
    >>> bigsub.IncrementalPCA(10).fit(load_digits().images).save("model")
    >>> bigsub.export("model", "pca.npz")
    Exported(kind='model', out='pca.npz', version=1)
    >>> with np.load("pca.npz") as arrays:
    ...     print(arrays["mean"].shape, arrays["components"].shape)
    (64,) (10, 64)
    """
    if kind_of(resolve(path)) == "model":
        model = Published.open(path, version).shown()
        target = check_output(out, (".h5", ".hdf5", ".npz", ".onnx"), overwrite, model.inputs)
        about: dict[str, object] = {
            "method": model.version.snapshot.method,
            "image_shape": model.format.shape,
        }
        about |= {"equalize": model.format.picture.equalize}
        if model.format.descriptor:
            about["features"] = Path(model.format.features).name
        with replacing(target) as draft:
            if draft.suffix.lower() == ".onnx":
                draft.write_bytes(onnx_bytes(model.projection, model.format, about))
            else:
                _write_arrays(draft, about | model.projection.arrays())
        return Exported("model", str(out), model.version.number)

    target, store = check_output(out, WRITERS, overwrite, [path]), open_store(path, version=version)
    if not len(store):
        raise InputError(f"{path} holds no images.")

    def blocks() -> Iterator[np.ndarray]:
        done = 0
        progress("export", done, len(store))
        for block in store.rows.column("images"):
            yield block
            progress("export", done := done + len(block), len(store))

    write_table(target, Table("images", blocks(), store.rows))
    return Exported("store", str(out), store.version)


def _write_arrays(path: Path, arrays: dict[str, object]) -> None:
    if path.suffix.lower() == ".npz":
        plain = {name: np.asarray(value) for name, value in arrays.items()}
        with path.open("wb") as file:
            texts = {
                name: value.astype(str) for name, value in plain.items() if value.dtype == object
            }
            np.savez(file, allow_pickle=False, **plain | texts)
        return
    import h5py

    with h5py.File(path, "w") as file:
        for name, value in arrays.items():
            is_text = np.asarray(value).dtype.kind in "OU"
            file.create_dataset(name, data=value, dtype=h5py.string_dtype() if is_text else None)
