"""The storage format, pinned, so that no rename can change it unnoticed.

A stored class may gain a field with a default: add its line to `format.txt`. Any other difference
needs a new format and a migration.
"""

from pathlib import Path

import msgspec
import numpy as np
from msgspec import inspect

import bigsub
from bigsub.data.arrays.arranged import Arrangement
from bigsub.data.opening import open_data
from bigsub.data.retained import Copy
from bigsub.methods.registry import METHODS
from bigsub.storage.dependents import Dependent
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat, pixel_digests
from bigsub.storage.log import Record
from bigsub.storage.manifest import StoreManifest
from bigsub.storage.parts import image_key, stamp_hash
from bigsub.storage.versions import ModelManifest
from tests.support.data import store_of

ROOTS = {
    "record": Record,
    "store": StoreManifest,
    "dependent": Dependent,
    "model": ModelManifest,
    "copy": Copy,
}
for name in ("pca", "kpca", "fisher", "icdca", "ccipca"):
    method = METHODS[name]
    ROOTS[f"{name}.settings"] = method
    ROOTS[f"{name}.state"] = method.state_type
    ROOTS[f"{name}.projection"] = method.projection_type


def stored_fields():
    """A line for each field. A class goes by the first place that holds it, not by its name."""
    lines, places = [], {}

    def spelled(kind, place):
        if hasattr(kind, "fields"):
            if kind.cls not in places:
                places[kind.cls] = place
                for field in kind.fields:
                    lines.append(line(field, f"{place}.{field.encode_name}"))
            return f"<{places[kind.cls]}>"
        if isinstance(kind, inspect.LiteralType):
            return " | ".join(map(repr, kind.values))
        if isinstance(kind, inspect.CustomType):
            return kind.cls.__name__
        inner = [getattr(kind, f"{part}_type", None) for part in ("item", "key", "value")]
        inner += [*getattr(kind, "item_types", ()), *getattr(kind, "types", ())]
        within = ", ".join(spelled(one, place) for one in inner if one)
        return type(kind).__name__.removesuffix("Type") + (f"[{within}]" if within else "")

    def line(field, place):
        text = f"{place}: {spelled(field.type, place)}"
        if field.required:
            return text
        default = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
        return f"{text} = {msgspec.json.encode(default, enc_hook=np.ndarray.tolist).decode()}"

    for place, kind in ROOTS.items():
        spelled(inspect.type_info(kind), place)
    return sorted(lines)


def test_stored_fields_keep_their_names_types_and_defaults():
    assert stored_fields() == Path(__file__).with_name("format.txt").read_text().splitlines()


def test_texts_that_are_hashed_keep_their_spelling():
    assert str(IdSet.span(2, 5)) == "IdSet(ranges=((2, 5),))"
    assert str(ImageFormat((4, 3), "uint8")) == (
        "ImageFormat(shape=(4, 3), dtype='uint8', resize=None, equalize=False, white=255, "
        "aligned=False, headings=())"
    )
    assert Arrangement("x", 0, (4, 3), True).key == (
        "Arrangement(dataset='x', axis=0, shape=(4, 3), by_columns=True)"
    )


def test_hashes_keep_their_values():
    rows = np.arange(24, dtype=np.uint8).reshape(2, 12)
    np.save("rows.npy", rows)
    pin = open_data("rows.npy").pin(IdSet.span(0, 2))
    assert image_key("salt", "ann/1.png", b"content").hex() == "bca20fcdefdf4cb934436be24dc9d256"
    assert stamp_hash("salt", "ann/1.png", "stamp").hex() == "b522d0035aeba9e4ea145ef1a3993ac0"
    assert pixel_digests(rows)[0] == 10349501233552016452
    assert pin.token == "de0d006a10370444a64b3183f84bf98b"
    assert pin.labels_hash == "a6cd5e9392000f6ac44bdff4074eecdb"
    assert pin.row_hashes[0][1] == "bcb7bbf24fcbfc6148f9b79ee9ca6dac"


def test_parts_and_galleries_keep_their_arrays():
    store_of(
        "store", np.random.default_rng(0).integers(0, 255, (6, 8, 8), np.uint8), list("aaabbb")
    )
    bigsub.fit("store", "model", n_components=2)
    bigsub.evaluate("model", "store")

    def arrays(pattern):
        return " ".join(sorted(path.parent.name for path in Path().glob(f"{pattern}/*/zarr.json")))

    assert arrays("store/parts/*") == "digests images keys labels names stamps"
    assert arrays("model/galleries/*/*/*") == (
        "digests face_components face_limits face_mean features labels names people"
    )
