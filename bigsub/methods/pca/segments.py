"""The summaries that a PCA model stores, and who writes them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace

from bigsub.linalg.eigenspace import Eigenspace
from bigsub.linalg.sweep import Summary
from bigsub.linalg.sweep_sums import Sums
from bigsub.methods.method import FitContext
from bigsub.methods.pca.summarizer import Summarizer
from bigsub.storage.ids import Id, IdSet
from bigsub.storage.manifest import NO_IDS
from bigsub.storage.model import Objects
from bigsub.storage.permit import Permit


@dataclass(frozen=True)
class Segment:
    """Consecutive runs whose summary is stored, so that a removal elsewhere leaves it be."""

    ids: IdSet
    #: A stored eigenspace; and stored sums, for the rows that were swept.
    summary: Id
    sums: Id | None = None
    #: The rows from which its probes were learnt. It holds a trace of those too.
    sources: IdSet = NO_IDS

    @classmethod
    def of(cls, summary: Summary, ids: IdSet, sources: IdSet, objects: Objects) -> Segment:
        sums = objects.write(summary.sums) if summary.sums else None
        return cls(ids, objects.write(summary.space), sums, sources)

    def read(self, objects: Objects) -> Summary:
        sums = objects.read(self.sums, Sums) if self.sums else None
        return Summary(objects.read(self.summary, Eigenspace), sums)


@dataclass(frozen=True)
class SegmentWriter:
    """On a cluster, the worker whose merge reaches so many `rows` stores it, if it can."""

    summarizer: Summarizer
    rows: float
    objects: Objects | None
    permit: Permit | None
    _taken: set[str] = field(default_factory=set)

    @classmethod
    @contextmanager
    def of(cls, summarizer: Summarizer, rows: float, fit: FitContext) -> Iterator[SegmentWriter]:
        objects, taken = fit.objects, set[str]()
        # On one machine the coordinator waits for the disk while the workers go on.
        delegates = fit.runner.budget.remote and rows < math.inf
        with objects.permit(taken) if objects and delegates else nullcontext() as permit:
            yield cls(summarizer, rows, objects, permit, taken)

    def merged(self, earlier: Summary, later: Summary) -> Summary | Segment:
        both = self.summarizer.merged(earlier, later)
        if not (self.objects and self.permit and both.count >= self.rows):
            return both
        space = self.objects.write_under(self.permit, both.space)
        sums = self.objects.write_under(self.permit, both.sums) if space and both.sums else None
        return Segment(NO_IDS, space, sums) if space and bool(sums) == bool(both.sums) else both

    def segment(self, result: Summary | Segment, ids: IdSet, sources: IdSet) -> Segment:
        assert self.objects
        if isinstance(result, Summary):
            return Segment.of(result, ids, sources, self.objects)
        self._taken.update(names := set(filter(None, [result.summary, result.sums])))
        self.objects.uncommitted.update(names)
        return replace(result, ids=ids, sources=sources)
