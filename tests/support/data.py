"""Data for tests. All that is not read from BIGSUB_DATA is synthetic."""

import io
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from PIL import Image

import bigsub
from bigsub.data.synthetic import synthetic_faces
from pipelines.photos import unpack


def decaying(n, d, seed=0, rate=0.9, offset=3.0):
    """Rows whose singular values fall by `rate` from one to the next."""
    rng = np.random.default_rng(seed)
    rank = min(n, d)
    basis = np.linalg.qr(rng.normal(size=(d, rank)))[0].T
    return rng.normal(size=(n, rank)) * rate ** np.arange(rank) @ basis + offset


def pixels(n, shape=(20, 18), seed=0):
    rows = decaying(n, int(np.prod(shape)), seed, rate=0.95, offset=0)
    return (128 + 200 * rows).clip(0, 255).astype(np.uint8).reshape(n, *shape)


def faces(people=6, each=8, seed=0):
    images, numbers = synthetic_faces(people, each, seed)
    return images, np.array([f"p{number}" for number in numbers], object)


def write_images(root, images, labels, start=0):
    for number, (image, label) in enumerate(zip(images, labels, strict=True), start):
        path = Path(root, label, f"{number:04d}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return Path(root)


def file_contents(root):
    return {p.relative_to(root): p.read_bytes() for p in Path(root).rglob("*") if p.is_file()}


def read_orl(real):
    paths = sorted((real / "orl").glob("s*/*.pgm"), key=lambda path: path.as_posix())
    images = np.stack([np.asarray(Image.open(path)) for path in paths])
    return images, np.array([path.parent.name for path in paths])


def read_lfw(real):
    with zipfile.ZipFile(real / "lfwcrop_grey.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".pgm"))
        images = np.stack([np.asarray(Image.open(io.BytesIO(archive.read(n)))) for n in names])
    return images, np.array([Path(name).stem[:-5] for name in names])


def photo_folders(real, folder):
    """Of LFW's photos: seven each of 100 people; and their other three, with 300 strangers."""
    unpack(real / "lfw_photos.zip", folder)
    return folder / "train", folder / "test"


def split_by_person(labels, per_person, seed):
    """A mask of training rows."""
    rng, train = np.random.default_rng(seed), np.zeros(len(labels), bool)
    for label in np.unique(labels):
        train[rng.permutation(np.flatnonzero(labels == label))[:per_person]] = True
    return train


def classes(n, d, count, seed=0):
    """Rows around `count` centres, and the centre of each."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n) % count)
    return decaying(n, d, seed, rate=0.97) + 0.5 * rng.normal(size=(count, d))[labels], labels


def read_yale_b(real):
    with np.load(real / "yaleb/frontal_57x47.npz") as archive:
        return archive["images"], archive["labels"]


def read_table(real, name):
    if name == "coil":
        held = scipy.io.loadmat(real / "COIL20.mat")
        return held["X"], held["Y"].ravel()
    [path] = (path for path in (real / "uci").iterdir() if name in path.name.lower())
    table = pd.read_csv(path, header=None, na_values="?").dropna()
    return table.iloc[:, int(name == "breast") : -1].to_numpy("f8"), table.iloc[:, -1].to_numpy()


def store_of(store, images, labels):
    """Make a store of these images, or add them to it."""
    name = f"rows-{zlib.crc32(images.tobytes())}.npz"
    np.savez(name, images=images, labels=np.asarray(labels, str))
    return bigsub.ingest(name, store)
