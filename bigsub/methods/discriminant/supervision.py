"""Labels and links, and the sets of rows that they close into."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigsub.data.links import Links
from bigsub.errors import InputError
from bigsub.storage.ids import IdSet
from bigsub.storage.text import TEXT, UNLABELLED, numbered

NO_SET = -1
MOST_CHAIN_SHOWN = 20


@dataclass(frozen=True)
class Supervision:
    """All that has been said about the rows `ids`."""

    ids: IdSet
    classes: np.ndarray
    #: Each row's position in `classes`.
    labels: np.ndarray
    links: Links

    @classmethod
    def empty(cls) -> Supervision:
        return cls(IdSet(), np.empty(0, TEXT), np.empty(0, np.int64), Links.of())

    def updated(self, ids: IdSet, labels: np.ndarray, links: Links | None) -> Supervision:
        """With these rows, new or not, so labelled. It is `self` if that changes nothing."""
        known = self.ids | ids
        texts = np.empty(len(known), TEXT)
        texts[known.positions(self.ids).array()] = self.classes[self.labels]
        texts[known.positions(ids).array()] = labels
        new = Supervision(known, *numbered(texts), self.links.then(links) if links else self.links)
        same = known == self.ids and all(map(np.array_equal, self._arrays(), new._arrays()))
        return self if same else new

    def without(self, gone: IdSet) -> Supervision:
        kept = self.ids.positions(self.ids - gone).array()
        links = self.links[np.isin(self.links.pairs, gone.array()).sum(axis=1) == 0]
        classes, labels = numbered(self.classes[self.labels[kept]])
        return replace(self, ids=self.ids - gone, classes=classes, labels=labels, links=links)

    @property
    def has_links(self) -> bool:
        return bool(len(self.links.pairs))

    def pairs(self, *, must: bool) -> np.ndarray:
        """As positions among the rows."""
        return np.searchsorted(self.ids.array(), self.links.pairs[self.links.is_must == must])

    def sets(self, name: Callable[[int], str] = "row {}".format) -> np.ndarray:
        """Each row's set, or NO_SET for a row with neither label nor link."""
        labelled = (self.classes != UNLABELLED)[self.labels]
        if not self.has_links:
            return np.where(labelled, self.labels, NO_SET)
        from scipy.sparse.csgraph import connected_components

        graph = self._graph(np.flatnonzero(labelled))
        sets = connected_components(graph, directed=False)[1][: len(self.ids)]
        for one, other in (cannot := self.pairs(must=False))[np.equal(*sets[cannot.T])][:1]:
            raise self._contradiction(graph, one, other, name)
        return np.where(labelled | np.isin(self.ids.array(), self.links.pairs), sets, NO_SET)

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.classes, self.labels, *vars(self.links).values()

    def _graph(self, labelled: np.ndarray) -> Any:
        """Of the rows, and after them the classes."""
        from scipy.sparse import csr_array

        n, to_classes = len(self.ids), self.labels[labelled] + len(self.ids)
        edges = np.vstack([self.pairs(must=True), np.column_stack([labelled, to_classes])])
        size = n + len(self.classes)
        return csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(size, size))

    def _contradiction(
        self, graph: Any, one: int, other: int, name: Callable[[int], str]
    ) -> InputError:
        from scipy.sparse.csgraph import breadth_first_order

        ids, chain = self.ids.array(), [one]
        before = breadth_first_order(graph, other, directed=False)[1]
        while chain[-1] != other:
            chain.append(before[chain[-1]])

        def called(node: int) -> str:
            is_row = node < len(ids)
            return name(int(ids[node])) if is_row else f"the label {self.classes[node - len(ids)]}"

        shown = [*map(called, chain[:-1][:MOST_CHAIN_SHOWN])]
        shown += ["..."] * (len(chain) > MOST_CHAIN_SHOWN + 1) + [called(other)]
        return InputError(
            f"A cannot-link separates {called(one)} and {called(other)}, but links join them: "
            f"{' - '.join(shown)}. Remove one of those links. The model is as it was."
        )
