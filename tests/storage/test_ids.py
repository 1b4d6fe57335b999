import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bigsub.storage.ids import IdSet

sets = st.sets(st.integers(0, 40))


def ids(members):
    return IdSet.of(np.array(sorted(members), int))


@given(sets, sets)
def test_operators_agree_with_python_sets(a, b):
    assert ids(a) | ids(b) == ids(a | b)
    assert ids(a) & ids(b) == ids(a & b)
    assert ids(a) - ids(b) == ids(a - b)
    assert len(ids(a)) == len(a)


@given(sets, sets)
def test_positions_and_at_are_inverses(a, b):
    positions = ids(a).positions(ids(a & b))
    assert positions.array().tolist() == [sorted(a).index(x) for x in sorted(a & b)]
    assert ids(a).at(positions) == ids(a & b)


@given(sets, st.integers(1, 9))
def test_pieces_cover_the_set_in_order(a, size):
    pieces = [piece.array().tolist() for piece in ids(a).pieces(size)]
    assert pieces == [sorted(a)[start : start + size] for start in range(0, len(a), size)]
