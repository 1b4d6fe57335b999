"""What Fisherfaces and ICDCA have learnt: the sets, their means, and the scatter within them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bigsub.linalg.eigenspace import Eigenspace
from bigsub.methods.discriminant.partitions import NO_SLOT, Layout, Page, Pages
from bigsub.methods.discriminant.settings import IcdcaSettings
from bigsub.methods.discriminant.supervision import Supervision
from bigsub.methods.pca.summarizer import Summarizer
from bigsub.storage.ids import Id, IdSet

#: The digest of a row that has not been absorbed, or has been taken out again.
ABSENT = 0


@dataclass(frozen=True)
class SetState:
    supervision: Supervision
    #: For each row: its slot, whether it has yet to be absorbed, and the digest of its pixels.
    slots: np.ndarray
    pending: np.ndarray
    digests: np.ndarray
    #: For each slot, its weight; and the means, page by page.
    weights: np.ndarray
    pages: tuple[Page, ...]
    #: For each partition: the weighted sum of its rows, and its share of `within`, if stored.
    totals: np.ndarray
    summaries: tuple[Id | None, ...]
    #: The scatter within slots.
    within: Eigenspace
    takes_links: bool
    layout: Layout
    #: In which `within` and its shares are held, unless they are all 1. Means are as they came.
    units: np.ndarray | None = None
    #: Whether the rows have shown themselves to be no pictures.
    is_table: bool = False

    @classmethod
    def empty(cls, width: int, *, takes_links: bool) -> SetState:
        return cls(
            supervision=Supervision.empty(),
            slots=np.empty(0, np.int64),
            pending=np.empty(0, bool),
            digests=np.empty(0, np.uint64),
            weights=np.empty(0),
            pages=(),
            totals=np.empty((0, width)),
            summaries=(),
            within=Eigenspace.empty(width),
            takes_links=takes_links,
            layout=Layout.of(width),
        )

    @property
    def ids(self) -> IdSet:
        return self.supervision.ids

    @property
    def width(self) -> int:
        return self.totals.shape[1]

    @property
    def column_units(self) -> np.ndarray:
        return np.ones(self.width) if self.units is None else self.units

    def summarizer(self, settings: IcdcaSettings) -> Summarizer:
        return settings.within_summarizer(self.width, is_table=self.is_table)

    def supervised(self, supervision: Supervision) -> SetState:
        """With an entry for each row of `supervision`, and for no other."""
        shared = self.ids & supervision.ids
        old, new = self.ids.positions(shared).array(), supervision.ids.positions(shared).array()

        def carried(values: np.ndarray, otherwise: int) -> np.ndarray:
            result = np.full(len(supervision.ids), otherwise, values.dtype)
            result[new] = values[old]
            return result

        return replace(
            self,
            supervision=supervision,
            slots=carried(self.slots, NO_SLOT),
            pending=carried(self.pending, False),
            digests=carried(self.digests, ABSENT),
        )

    def with_slots(self, slots: np.ndarray) -> SetState:
        """With room for these slots. Rows that had none are now pending."""
        layout = self.layout
        more = max(int(slots.max(initial=NO_SLOT)) // layout.partition + 1 - len(self.totals), 0)
        return replace(
            self,
            slots=slots,
            pending=self.pending | (slots != self.slots),
            weights=np.pad(self.weights, (0, more * layout.partition)),
            pages=self.pages + (Page(),) * (more * layout.partition // layout.page),
            totals=np.pad(self.totals, ((0, more), (0, 0))),
            summaries=self.summaries + (None,) * more,
        )

    def pages_of(self, slots: np.ndarray) -> Pages:
        size = self.layout.page
        numbers = np.unique(slots // size).tolist()
        weights = self.weights[numbers[0] * size : (numbers[-1] + 1) * size]
        return Pages({number: self.pages[number] for number in numbers}, weights, self.layout)

    def with_pages(self, changed: dict[int, Page]) -> SetState:
        pages = (changed.get(number, page) for number, page in enumerate(self.pages))
        return replace(self, pages=tuple(pages))
