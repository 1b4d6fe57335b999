import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from bigsub.errors import ConflictError, DamagedError, InputError
from bigsub.storage.local import Local
from bigsub.storage.locations import resolve
from bigsub.storage.log import Log


@dataclass(frozen=True)
class Note:
    text: str


@pytest.fixture
def log():
    return Log(resolve("log"), "store", Note)


def test_of_two_writers_from_one_state_only_the_first_succeeds(log):
    base = log.commit(log.head(), Note("first"))
    log.commit(base, Note("winner"))
    with pytest.raises(ConflictError):
        log.commit(base, Note("loser"))
    assert log.head().manifest == Note("winner")
    assert len(list(Path("log/manifests").iterdir())) == 1


def test_a_writer_recognises_its_own_retried_record(log, monkeypatch):
    create = Local.create

    def twice(file, content):
        create(file, content)
        create(file, content)

    monkeypatch.setattr(Local, "create", twice)
    assert log.commit(log.head(), Note("once")) == log.head()


def test_records_hold_nothing_of_the_manifest(log):
    log.commit(log.head(), Note("José"))
    assert "Jos" not in next(Path("log/commits").iterdir()).read_text()


def test_a_changed_manifest_is_noticed(log):
    log.commit(log.head(), Note("abc"))
    path = next(Path("log/manifests").iterdir())
    path.write_text(path.read_text().replace("abc", "abd"))
    with pytest.raises(DamagedError, match="manifests/"):
        log.head()


def test_a_manifest_that_was_read_before_is_checked_again(log):
    log.commit(log.head(), Note("abc"))
    assert log.head().manifest is log.head().manifest
    next(Path("log/manifests").iterdir()).write_text('{"text":"abd"}')
    with pytest.raises(DamagedError, match="manifests/"):
        log.head()


def test_the_highest_record_counts_whatever_lies_beside_it(log):
    for number in range(11):
        log.commit(log.head(), Note(str(number)))
    Path("log/commits/000000000005.json").unlink()
    for name in ("notes.txt", "000000000099.json.bak", "99.json", ".draft"):
        Path("log/commits", name).touch()
    assert log.head().manifest == Note("10")


def test_a_newer_format_is_refused(log):
    log.commit(log.head(), Note("x"))
    path = next(Path("log/commits").iterdir())
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="Upgrade bigsub"):
        log.head()


def test_a_first_commit_stays_out_of_a_users_folder(log):
    Path("log").mkdir()
    Path("log/thesis.tex").touch()
    with pytest.raises(InputError, match="new or empty folder"):
        log.head_for_writing()
