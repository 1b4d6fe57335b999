import io
import os
import tarfile

import pytest

from bigsub.ingestion.containers import Directory
from bigsub.ingestion.tar_headers import plain_members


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


def _tar(members, **options):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", **options) as tar:
        for name, size, fields in members:
            member = tarfile.TarInfo(name)
            for key, value in ({"size": size} | fields).items():
                setattr(member, key, value)
            tar.addfile(member, io.BytesIO(bytes(size)))
    return file.getvalue()


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_plain_tars_are_listed_as_tarfile_lists_them(form):
    files = [(f"a/{size}.jpg", size, {"mtime": 1.5}) for size in (0, 1, 511, 512, 513, 5000)]
    content = _tar([("a", 0, {"type": tarfile.DIRTYPE}), *files], format=form)
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        expected = [(m.name, m.size, m.offset, m.offset_data) for m in tar if m.isfile()]
    assert plain_members(io.BytesIO(content), len(content)) == expected
    assert plain_members(io.BytesIO(content), 2000) is None
    assert plain_members(io.BytesIO(content[: expected[-1][2]]), len(content)) is None
    assert plain_members(io.BytesIO(content.replace(b"513.", b"514.")), len(content)) is None


@pytest.mark.parametrize("form", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names_and_links_are_left_to_tarfile(form):
    link = "b.jpg", 0, {"type": tarfile.LNKTYPE, "linkname": "a.jpg"}
    for other in ((f"{'x' * 90}/{'y' * 90}.jpg", 3, {}), link):
        content = _tar([("a.jpg", 3, {}), other], format=form)
        assert plain_members(io.BytesIO(content), len(content)) is None
