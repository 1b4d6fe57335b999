"""The one loop by which every method learns, for the commands and the estimators alike."""

from collections.abc import Generator

from bigsub.methods.method import FitContext, Method, S


def learn(method: Method[S], state: S | None, fit: FitContext) -> Generator[S, None, None]:
    """The states on the way to having absorbed the data. Learning can resume from any of them."""
    while plan := method.plan(state, fit):
        before = state
        for state in plan.steps():
            yield state
        fit.rows_read += plan.rows
        if plan.is_last or state is before:
            return
