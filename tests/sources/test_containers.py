from bigsub.sources.containers import Directory


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    for name in ("photos/ann/1.png", "elsewhere/2.png"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "photos/bo").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "photos/ann/all").symlink_to(tmp_path / "photos")
    names = [entry.name for entry in Directory(tmp_path / "photos").entries()]
    assert names == ["ann/1.png", "bo/2.png"]
