"""One call to learn from some data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from bigsub.dataset import Dataset
from bigsub.engine.budget import Needs
from bigsub.engine.runner import Runner
from bigsub.ids import IdSet
from bigsub.methods.projection import Projection
from bigsub.methods.supervision import Links
from bigsub.progress import Progress, silent
from bigsub.sources.views import Hashed
from bigsub.storage.model import Objects

Result = TypeVar("Result")


@dataclass
class Job:
    #: Every row that can be read. It need not hold the rows that the model has absorbed.
    data: Dataset
    runner: Runner
    #: Where a stored model keeps what it does not hold in memory.
    objects: Objects | None = None
    #: The number of refining passes that the result is to have had.
    refine: int = 0
    progress: Progress = silent
    links: Links | None = None
    #: The model as it last stood, from which a solver may start.
    previous: Projection | None = None
    rows_read: int = 0
    #: If wanted, the hashes of the runs that tasks read whole, which come nearly free.
    row_hashes: dict[IdSet, str] | None = None

    def over_run(self, task: Callable[[Dataset], Result], run: Dataset, needs: Needs) -> Result:
        return self._taken(run.ids, *self.runner.call(self._hashing(task), run, needs))

    def over_runs(
        self, stage: str, task: Callable[[Dataset], Result], ids: IdSet, rows: int, needs: Needs
    ) -> Iterator[tuple[IdSet, Result]]:
        """The ids and the result of `task` for each run of `rows`, in order."""
        results = self.runner.map(self._hashing(task), self.data.select(ids).runs(rows), needs)
        done = 0
        self.progress(stage, done, len(ids))
        for run, result in zip(ids.pieces(rows), results, strict=True):
            done += len(run)
            self.progress(stage, done, len(ids))
            yield run, self._taken(run, *result)

    def _hashing(
        self, task: Callable[[Dataset], Result]
    ) -> Callable[[Dataset], tuple[Result, str]]:
        return partial(_run, task, self.row_hashes is not None)

    def _taken(self, run: IdSet, result: Result, row_hash: str) -> Result:
        self.rows_read += len(run)
        if self.row_hashes is not None and row_hash:
            self.row_hashes[run] = row_hash
        return result


def _run(task: Callable[[Dataset], Result], wants_hash: bool, run: Dataset) -> tuple[Result, str]:
    hashed = Hashed(run, run.format, run.ids)
    return task(hashed if wants_hash else run), hashed.found[0] if hashed.found else ""
