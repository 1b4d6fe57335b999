"""bigsub reads and writes its arrays itself, so zarr is the oracle."""

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from bigsub.errors import DamagedError
from bigsub.storage import chunks
from bigsub.storage.groups import Group, GroupWriter
from bigsub.storage.ids import new_id
from bigsub.storage.locations import resolve

TYPES = ["?", "u1", "i1", "<u2", ">u2", "i8", "u8", "f2", "f4", ">f4", "f8", "O"]


def written(array):
    writer = GroupWriter(resolve("folder"), new_id())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "SLAB_BYTES", 100)
        writer.add("values", array)
    writer.finish()
    return Group(writer.folder, writer.key)


@st.composite
def arrays(draw):
    dtype, n = draw(st.sampled_from(TYPES)), draw(st.integers(0, 40))
    if dtype == "O":
        return np.array(draw(st.lists(st.text(), min_size=n, max_size=n)), object)
    shape = n, *draw(st.lists(st.integers(0, 5), max_size=2))
    values = np.random.default_rng(n).uniform(0, 120, shape)
    return values.astype(dtype, order=draw(st.sampled_from("CF")))


@given(arrays(), st.data())
def test_zarr_and_bigsub_read_back_what_was_written(array, data):
    group = written(array)
    assert zarr.open_group(f"folder/{group.key}")["values"][:].tolist() == array.tolist()
    rows = data.draw(st.slices(len(array)))
    rows = slice(rows.start, rows.stop)
    assert_array_equal(group["values"][rows], array[rows])
    assert group["values"][rows].flags.writeable
    numbers = np.random.default_rng(0).permutation(len(array))[::2]
    assert_array_equal(group["values"][numbers], array[numbers])


@pytest.mark.parametrize("length", [0, 3, 4, 50, -1])
def test_a_chunk_that_is_cut_short_is_named(length, tmp_path):
    group = written(np.zeros((30, 10), np.uint8))
    chunk = tmp_path / "folder" / group["values"].key(1)
    chunk.write_bytes(chunk.read_bytes()[:length])
    with pytest.raises(DamagedError, match=f"{group.key}.*fails its checksum"):
        group.verify()
