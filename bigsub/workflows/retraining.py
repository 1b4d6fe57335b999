"""One run's way from the published version to the next: corrections first, then the new batches."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bigsub.dataset import Dataset
from bigsub.engine.change import Drift, drift
from bigsub.engine.data import Opened, OpenStore, open_data
from bigsub.engine.job import Job
from bigsub.engine.runner import Runner
from bigsub.errors import InputError, TooLittleError
from bigsub.ids import IdSet
from bigsub.notes import note
from bigsub.progress import Progress
from bigsub.storage import editing
from bigsub.storage.model import Model, Pin
from bigsub.storage.store import Store
from bigsub.workflows.evaluate import stranger_threshold
from bigsub.workflows.fitting import Fitting
from bigsub.workflows.gate import check_batch, check_model
from bigsub.workflows.job_file import JobFile
from bigsub.workflows.published import Published
from bigsub.workflows.scoring import Scores, score

SELF_TEST_ROWS = 512


@dataclass
class Outcome:
    published: bool = False
    #: Why the gate failed, if it did.
    failures: list[str] = field(default_factory=list)
    #: The images that were set aside, and the store versions that had brought them.
    set_aside: int = 0
    rejected_ingests: list[int] = field(default_factory=list)
    rows_read: int = 0
    accuracy: float | None = None
    accuracy_drop: float | None = None
    #: The share of the new images of known people that the published model named as labelled.
    agreement: float | None = None
    drift: Drift | None = None


@dataclass
class Retraining:
    job: JobFile
    #: As it stood after the ingest. What others add meanwhile waits for the next run.
    store: Store
    runner: Runner
    progress: Progress
    outcome: Outcome = field(default_factory=Outcome)
    _scores: dict[str, Scores] = field(default_factory=dict)

    def carry_out(self) -> Outcome:
        model = Model(self.job.model, writing=True)
        pin, last = (v.snapshot.pin if v else None for v in (model.published, model.latest))
        old = self.store.rows.ids & pin.ids if pin else IdSet()
        # A rollback stays until something changes. Then what it withdrew faces the gate again.
        if last and last != pin and OpenStore(self.store, self.store.rows).is_as(last):
            return self.outcome
        if pin:
            self._correct(old, pin)
        batches = {
            change.version: ids
            for change in self.store.history
            if change.added.stop > (self.store.rows.ids - old).start
            and (ids := (change.added & self.store.rows.ids) - old)
        }
        if batches and (published := self._published()):
            batches = self._believable(published, batches)
        if ids := old | IdSet.union(batches.values()):
            self._retrain(self._fitting(ids), batches)
        return self.outcome

    def _correct(self, ids: IdSet, pin: Pin) -> None:
        """An erasure or a corrected label is published whatever it scores."""
        fitting = self._fitting(ids)
        if fitting.holds_erased or not fitting.data.is_as(pin):
            try:
                self._retrain(fitting, None)
            except TooLittleError as error:
                note(str(error))

    def _believable(self, published: Published, batches: dict[int, IdSet]) -> dict[int, IdSet]:
        held = published.gallery_data(None)
        gallery, gate = published.gallery(held, self.runner, self.progress), self.job.gate
        scores = self._tested(published)
        if scores is None or scores.accuracy is None:
            own = Job(held.rows.sampled(SELF_TEST_ROWS), self.runner)
            scores = score(published.projection, own, gallery, gate.matcher, 1)
        passed, counts = {}, np.zeros(2)
        for version, ids in batches.items():
            batch, usual = self.store.rows.select(ids), scores.accuracy or 0.0
            agreement, failures = check_batch(gate, published, gallery, batch, usual, self.runner)
            counts += agreement.agreed, agreement.checked
            if failures:
                self._reject({version: ids}, failures)
            else:
                passed[version] = ids
        self.outcome.agreement = float(counts[0] / counts[1]) if counts[1] else None
        return passed

    def _retrain(self, fitting: Fitting, batches: dict[int, IdSet] | None) -> None:
        """With no `batches`, the result is published even if it fails."""
        fit, gate, outcome = self.job.fit, self.job.gate, self.outcome
        constraints = None if batches is None else fit.constraints
        job = fitting.job(self.runner, self.progress, fit.refine, constraints)
        fitting.learn(job)
        outcome.rows_read += job.rows_read
        if fitting.up_to_date():
            return
        old, new = self._published(), fitting.candidate(job)
        version, failures = new.version, list[str]()
        if (scores := self._tested(new, fitting.data)) is not None:
            outcome.accuracy = scores.accuracy
            before = self._tested(old) if old else None
            outcome.accuracy_drop, failures = check_model(gate, scores, before)
            if gate.false_accept and not failures and batches is not None:
                try:
                    found = stranger_threshold(
                        scores, gate.false_accept, gate.matcher, version.number
                    )
                    version = replace(version, threshold=found)
                except InputError as error:
                    note(f"{error} Add strangers to the test store. Any earlier threshold stays.")
        if old:
            added = job.data.select(IdSet.union((batches or {}).values()))
            usual = self._test_rows(old) or old.gallery_data(None).rows
            outcome.drift = drift(old.projection, new.projection, job.data, added, usual)
        if failures and batches is not None:
            self._reject(batches, failures)
            fitting.retreat()
        else:
            fitting.publish(replace(version, metrics=self._metrics()))
            outcome.failures += failures
            outcome.published = True

    def _reject(self, batches: dict[int, IdSet], failures: list[str]) -> None:
        change = editing.set_aside(self.store.rows.folder, IdSet.union(batches.values()))
        self.outcome.failures += failures
        self.outcome.set_aside += len(change.set_aside)
        self.outcome.rejected_ingests += batches

    def _fitting(self, ids: IdSet) -> Fitting:
        data, fit = OpenStore(self.store, self.store.rows.select(ids)), self.job.fit
        return Fitting(data, self.job.model, fit.method, fit.settings)

    def _published(self) -> Published | None:
        """None also if all of its images have been forgotten."""
        model = Model(self.job.model)
        usable = model.published and model.published.snapshot.holds(self.store.rows.ids)
        return Published.of(model) if usable else None

    def _test_rows(self, model: Published) -> Dataset | None:
        return model.rows_of(open_data(self.job.test, may_be_empty=True)) if self.job.test else None

    def _tested(self, model: Published, gallery: Opened | None = None) -> Scores | None:
        if not (rows := self._test_rows(model)):
            return None
        if (name := model.version.projection) not in self._scores:
            known = model.gallery(gallery or model.gallery_data(None), self.runner, self.progress)
            job = Job(rows, self.runner, progress=self.progress)
            self._scores[name] = score(model.projection, job, known, self.job.gate.matcher, 1)
        return self._scores[name]

    def _metrics(self) -> dict[str, Any]:
        outcome = self.outcome
        angles = outcome.drift.angles if outcome.drift else []
        return {
            "accuracy": outcome.accuracy,
            "mean_angle": float(np.mean(angles)) if angles else None,
        }
