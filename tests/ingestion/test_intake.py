import numpy as np
import pytest

import bigsub
from bigsub.ingestion import intake
from bigsub.storage.locations import place
from bigsub.storage.permit import Permit
from tests.support.data import pixels

ROWS = pixels(200)


@pytest.fixture
def written(small_steps, monkeypatch):
    """The batches that tasks write."""
    batches, real = [], intake.write_part

    def write(folder, batch, part_id):
        batches.append(batch)
        return real(folder, batch, part_id=part_id)

    monkeypatch.setattr(intake, "write_part", write)
    return batches


def test_a_failed_ingest_leaves_none_of_its_workers_parts(cli, written):
    rows = ROWS.astype(np.float32)
    rows[150, 0, 0] = np.nan
    np.save("x.npy", rows)
    assert "NaN" in cli.error("ingest", "x.npy", "store")
    assert len(written) > 10
    assert not place("store/parts").list()


def test_workers_write_neither_known_nor_forgotten_images(cli, written):
    np.save("x.npy", ROWS[:100])
    cli("ingest", "x.npy", "store")
    cli("forget", "store", "--name", "x.npy:3", "--yes")
    written.clear()
    np.save("x.npy", np.r_[ROWS[:190], ROWS[3:4], ROWS[190:]])
    assert cli.json("ingest", "x.npy", "store")["added"] == 100
    images = np.concatenate([batch.images for batch in written])
    assert not (images[:, None] == ROWS[:100]).all(axis=(2, 3)).any()
    assert len(bigsub.open_store("store")) == 199


def test_a_worker_that_outlives_its_permit_takes_back_what_it_wrote():
    permit = Permit.issue(parts := place("store/parts"))

    def late(name):
        permit.revoke(set())
        (parts / name / "images").write(b"pixels")

    assert permit.use(late) is None
    assert not parts.list()
