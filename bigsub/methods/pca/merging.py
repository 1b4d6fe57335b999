"""Joining PCA models that were fitted apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from bigsub.data.conform import joint_format
from bigsub.errors import InputError
from bigsub.linalg.eigenspace import Eigenspace, decomposed, merge
from bigsub.methods.pca.fold import Fold
from bigsub.methods.pca.method import Pca
from bigsub.methods.pca.state import PcaState
from bigsub.storage.ids import IdSet
from bigsub.storage.image_format import ImageFormat


@dataclass(frozen=True)
class Member:
    title: str
    method: Pca
    space: Eigenspace
    format: ImageFormat

    def equals(self, other: "Member") -> bool:
        """Whether it has all the same sums, as only the same rows would."""
        one, two = self.space, other.space
        is_alike = (one.count, len(one.mean)) == (two.count, len(two.mean))
        if not (is_alike and np.allclose(one.column_scatter, two.column_scatter, 1e-5, 0)):
            return False
        # Standardised tables all have the same sums in each column.
        first, other_first = (decomposed(space, 1).eigenvalues[:1].sum() for space in (one, two))
        return bool(np.allclose(one.mean, two.mean) and abs(first - other_first) <= 1e-5 * first)


def merged(members: Sequence[Member], method: Pca) -> tuple[PcaState, ImageFormat]:
    """The state of all their rows in this order, with the components that `method` carries."""
    first, stored = members[0], members[0].format
    for other in members:
        stored = joint_format(stored, other.format, first.title, other.title)
        if other.method.prepares:
            raise InputError("Models with `standardize` or `missing='impute'` cannot be merged.")
        if (other.method.center, other.method.half_life) != (method.center, method.half_life):
            raise InputError("Models can be merged only if they have one `center` and `half_life`.")
        if method.center == "fixed" and not np.array_equal(first.space.mean, other.space.mean):
            raise InputError(
                "These models are fixed on different means. Fit them with `center='running'`."
            )
    room = max(len(member.space.eigenvalues) for member in members) if method.share else 0
    join = partial(merge, recipe=method.summarizer(stored.n_features, room=room).recipe)
    space = reduce(join, (member.space for member in members))
    method.goal().require(space)
    return PcaState(Fold.of(space, IdSet.span(0, space.count)), room=room), stored
