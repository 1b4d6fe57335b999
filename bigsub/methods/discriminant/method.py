"""Fisherfaces and ICDCA share all but their settings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from bigsub.messages import counted
from bigsub.methods.discriminant.learning import cleared, plan_sets
from bigsub.methods.discriminant.model import Discriminants
from bigsub.methods.discriminant.partitions import NO_SLOT, Page
from bigsub.methods.discriminant.scatters import discriminants
from bigsub.methods.discriminant.settings import (
    MOST_DEFAULT_COMPONENTS,
    FisherSettings,
    IcdcaSettings,
)
from bigsub.methods.discriminant.state import SetState
from bigsub.methods.method import FitContext, Method
from bigsub.methods.plan import Plan
from bigsub.methods.projection import Projection
from bigsub.storage.ids import IdSet
from bigsub.storage.model import Objects


@dataclass(frozen=True)
class Icdca(IcdcaSettings, Method[SetState]):
    name, title = "icdca", "ICDCA"
    state_type, projection_type = SetState, Discriminants
    holds_labels = takes_links = True

    def plan(self, state: SetState | None, fit: FitContext) -> Plan[SetState] | None:
        state = state or SetState.empty(fit.data.format.n_features, takes_links=self.takes_links)
        return plan_sets(self, state, fit)

    def finish(
        self, state: SetState, fit: FitContext, previous: Projection | None
    ) -> Discriminants:
        start = previous.trace_ratio if isinstance(previous, Discriminants) else 0.0
        return discriminants(self, state, fit, start)

    def begins_with(self, fewer: Self) -> bool:
        """The trace ratio finds other directions for each k, and a large k keeps more of Sw."""
        return self.units != "shared" and max(self.rank, fewer.rank) <= MOST_DEFAULT_COMPONENTS

    def without(self, state: SetState, gone: IdSet, fit: FitContext) -> SetState:
        slots = state.slots[state.ids.positions(state.ids & gone).array()]
        # A row's age, and so its weight, depends on all rows that follow it.
        state = cleared(self, state, state.slots if self.half_life else slots, fit.objects)
        return state.supervised(state.supervision.without(gone))

    def objects_used(self, state: SetState) -> tuple[str, ...]:
        return tuple(filter(None, [*state.summaries, *(page.stored for page in state.pages)]))

    def detached(self, state: SetState, objects: Objects) -> SetState:
        pages = (Page(p.read(objects, state.width)) if p.stored else p for p in state.pages)
        return replace(state, pages=tuple(pages), summaries=(None,) * len(state.summaries))

    def rereads(self, state: SetState) -> IdSet:
        return IdSet.of(state.ids.array()[(state.slots == NO_SLOT) & state.takes_links])

    @staticmethod
    def describe(summary: dict[str, Any]) -> Iterator[str]:
        used, sets = counted(summary["n_used"], "image"), counted(summary["n_sets"], "set")
        ratio = summary["trace_ratio"]
        yield f"{used} form {sets}. The scatter between sets is {ratio:.4g} times that within."


@dataclass(frozen=True)
class Fisher(FisherSettings, Icdca):
    name, title, takes_links = "fisher", "Fisherfaces", False

    def begins_with(self, fewer: Self) -> bool:
        return self.rank == fewer.rank
