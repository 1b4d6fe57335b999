import os

from bigsub.ingestion.containers import Directory


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    for name in ("photos/ann/1.png", "elsewhere/2.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "photos/bo").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "photos/ann/all").symlink_to(tmp_path / "photos")
    names = [entry.name for entry in Directory(tmp_path / "photos").entries()]
    assert names == ["ann/1.png", "bo/2.png"]


def test_folders_are_told_apart_on_a_mount_without_inode_numbers(tmp_path, monkeypatch):
    (tmp_path / "ann").mkdir()
    (tmp_path / "ann/1.png").touch()

    def without_inode(*arguments, stat=os.stat, **options):
        mode, _, *rest = stat(*arguments, **options)
        return os.stat_result((mode, 0, *rest))

    monkeypatch.setattr(os, "stat", without_inode)
    assert [entry.name for entry in Directory(tmp_path).entries()] == ["ann/1.png"]
