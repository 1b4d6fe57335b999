"""One run's way from the published version to the next: corrections first, then the new batches."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from bigsub.data.dataset import Dataset
from bigsub.data.opening import Opened, OpenStore, open_data
from bigsub.data.store import Store
from bigsub.errors import InputError, TooLittleError
from bigsub.execution.runner import Runner
from bigsub.messages import note
from bigsub.methods.comparison import Drift, drift
from bigsub.methods.published import Published
from bigsub.recognition.scoring import Scores, score
from bigsub.recognition.thresholds import measured
from bigsub.storage import editing
from bigsub.storage.ids import IdSet
from bigsub.storage.model import Model
from bigsub.storage.pin import Pin
from bigsub.storage.versions import Threshold, Version
from bigsub.training.gate import check_batch, check_model
from bigsub.training.holding_out import hold_out
from bigsub.training.job_file import JobFile
from bigsub.training.request import FitRequest
from bigsub.training.trainer import Trainer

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
    outcome: Outcome = field(default_factory=Outcome)
    _scores: dict[str, Scores] = field(default_factory=dict)

    def carry_out(self) -> Outcome:
        self._catch_up()
        if self.job.gate.false_accept and not self.outcome.published:
            self._renew_threshold()
        return self.outcome

    def _catch_up(self) -> None:
        model = Model(self.job.model, writing=True)
        pin, last = (v.snapshot.pin if v else None for v in (model.published, model.latest))
        old = self.store.rows.ids & pin.ids if pin else IdSet()
        # A rollback stays until something changes. Then what it withdrew faces the gate again.
        if last and last != pin and OpenStore(self.store, self.store.rows).is_as(last):
            return
        if pin:
            self._correct(old, pin)
        new = self.store.rows.ids - old
        first = new.start
        batches = {
            change.version: ids
            for change in self.store.history
            if change.added.stop > first and (ids := change.added & new)
        }
        if batches and (published := self._published()):
            batches = self._believable(published, batches)
        if ids := old | IdSet.union(batches.values()):
            self._retrain(self._trainer(ids, self.job.fit), batches)

    def _correct(self, ids: IdSet, pin: Pin) -> None:
        """An erasure or a corrected label is published whatever it scores."""
        trainer = self._trainer(ids, replace(self.job.fit, constraints=None))
        if trainer.holds_erased or not trainer.data.is_as(pin):
            try:
                self._retrain(trainer, None)
            except TooLittleError as error:
                note(str(error))

    def _believable(self, published: Published, batches: dict[int, IdSet]) -> dict[int, IdSet]:
        held, gate = published.gallery_data(None, enrolled=False).rows, self.job.gate
        enrolled, usual = set(held.labels()), cache(partial(self._usual_accuracy, published, held))
        passed, counts = {}, np.zeros(2)
        for version, ids in batches.items():
            batch = self.store.rows.select(ids)
            agreement, failures = check_batch(gate, published, enrolled, batch, usual, self.runner)
            counts += agreement.agreed, agreement.checked
            if failures:
                self._reject({version: ids}, failures)
            else:
                passed[version] = ids
        self.outcome.agreement = float(counts[0] / counts[1]) if counts[1] else None
        return passed

    def _usual_accuracy(self, published: Published, held: Dataset) -> float:
        scores, matcher = self._tested(published), self.job.gate.matcher(published)
        if scores is None and (kept := published.version.threshold) and kept.accuracy is not None:
            return kept.accuracy
        if scores is None or scores.accuracy is None:
            scores = score(published, held.sampled(SELF_TEST_ROWS), matcher, self.runner)
        return scores.accuracy or 0.0

    def _retrain(self, trainer: Trainer, batches: dict[int, IdSet] | None) -> None:
        """With no `batches`, the result is published even if it fails."""
        new = trainer.train(self.runner, partial(self._review, trainer, batches))
        self.outcome.rows_read += trainer.rows_read
        self.outcome.published |= new is not None

    def _review(
        self, trainer: Trainer, batches: dict[int, IdSet] | None, new: Published
    ) -> Version | None:
        gate, outcome, data = self.job.gate, self.outcome, trainer.data.rows
        old, failures = self._published(), list[str]()
        if (scores := self._tested(new)) is not None:
            outcome.accuracy = scores.accuracy
            before = self._tested(old) if old else None
            outcome.accuracy_drop, failures = check_model(gate, scores, before)
        if old:
            added = data.select(IdSet.union((batches or {}).values()))
            usual = self._test_rows(old) or old.gallery_data(None).rows
            outcome.drift = drift(old.projection, new.projection, data, added, usual)
        if failures and batches is not None:
            self._reject(batches, failures)
            return None
        outcome.failures += failures
        if gate.false_accept:
            return replace(new.version, threshold=self._threshold(new), metrics=self._metrics())
        return replace(trainer.with_threshold(self.runner, new), metrics=self._metrics())

    def _threshold(self, model: Published) -> Threshold | None:
        gate, scores = self.job.gate, self._tested(model)
        assert gate.false_accept
        if self._test is None:
            return self._held_out(model, gate.false_accept)
        try:
            if scores is None:
                raise InputError("The test store is empty.")
            return measured(model, scores, gate.false_accept, gate.matcher(model), self._test)
        except InputError as error:
            note(f"{error} Add strangers to the test store. Until then there is no threshold.")
            return None

    def _held_out(self, model: Published, rate: float) -> Threshold | None:
        pin, gate = model.version.snapshot.pin, self.job.gate
        assert pin
        rows = self.store.rows.select(pin.ids & self.store.rows.ids)
        found = hold_out(model, rows, self.runner, rate, gate.classifier, gate.metric)
        self.outcome.accuracy = found.accuracy
        return found.threshold

    def _renew_threshold(self) -> None:
        """With no new version, the gate or the test store may still have changed."""
        model, gate, test = Model(self.job.model, writing=True), self.job.gate, self._test
        if not (version := model.published):
            return
        old, pin = version.threshold, version.threshold.test if version.threshold else None
        wanted = gate.false_accept, gate.classifier, gate.metric or version.metric
        is_alike = old and (old.false_accept, old.classifier, old.metric) == wanted
        if is_alike and (test is None or (pin and test.continues(pin) and test.is_as(pin))):
            return
        if (published := self._published()) and (new := self._threshold(published)) != old:
            model.amend(replace(version, threshold=new))

    def _reject(self, batches: dict[int, IdSet], failures: list[str]) -> None:
        change = editing.set_aside(self.store.rows.folder, IdSet.union(batches.values()))
        self.outcome.failures += failures
        self.outcome.set_aside += len(change.set_aside)
        self.outcome.rejected_ingests += batches

    def _trainer(self, ids: IdSet, request: FitRequest) -> Trainer:
        return Trainer(OpenStore(self.store, self.store.rows.select(ids)), self.job.model, request)

    def _published(self) -> Published | None:
        """None also if all of its images have been forgotten."""
        model = Model(self.job.model)
        usable = model.published and model.published.snapshot.holds(self.store.rows.ids)
        return Published.of(model, roughly=True) if usable else None

    def _test_rows(self, model: Published) -> Dataset | None:
        return model.rows_of(self._test) if self._test else None

    @cached_property
    def _test(self) -> Opened | None:
        return open_data(self.job.test, may_be_empty=True) if self.job.test else None

    def _tested(self, model: Published) -> Scores | None:
        if not (rows := self._test_rows(model)):
            return None
        if (name := model.version.projection) not in self._scores:
            self._scores[name] = score(model, rows, self.job.gate.matcher(model), self.runner)
        return self._scores[name]

    def _metrics(self) -> dict[str, Any]:
        outcome = self.outcome
        angles = outcome.drift.angles if outcome.drift else []
        return {
            "accuracy": outcome.accuracy,
            "mean_angle": float(np.mean(angles)) if angles else None,
        }
