import os
from pathlib import Path

import pytest

from volmotion.io.atomic import new_file, new_folder, safe_name


def write_file(path, text, **options):
    with new_file(path, **options) as temporary:
        assert temporary.name.endswith(Path(path).name)
        temporary.write_text(text)


def write_folder(path, name, **options):
    with new_folder(path, marker="run.json", **options) as temporary:
        (temporary / "run.json").touch()
        (temporary / name).touch()


@pytest.mark.parametrize("new", [new_file, new_folder])
def test_an_interrupted_job_leaves_nothing_not_even_its_parents(tmp_path, new):
    with pytest.raises(KeyboardInterrupt), new(tmp_path / "a" / "b" / "result") as temporary:
        (temporary / "part" if temporary.is_dir() else temporary).write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_a_file_is_replaced_only_on_request_and_on_success(tmp_path, refused):
    path = tmp_path / "new" / "a.nii.gz"
    write_file(str(path), "first")
    refused(lambda: write_file(path, "second"), path, "--overwrite")
    with pytest.raises(RuntimeError), new_file(path, overwrite=True) as temporary:
        temporary.write_text("half")
        raise RuntimeError
    assert path.read_text() == "first"
    write_file(path, "second", overwrite=True)
    assert [file.read_text() for file in path.parent.iterdir()] == ["second"]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path, refused):
    def job():
        with new_file(tmp_path / "a") as temporary:
            temporary.write_text("ours")
            (tmp_path / "a").write_text("theirs")

    refused(job, "already exists")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["theirs"]


def test_an_empty_folder_is_used_and_our_result_is_replaced_on_request(tmp_path, refused):
    run = tmp_path / "run"
    run.mkdir()
    write_folder(run, "old")
    refused(lambda: write_folder(run, "new"), "--overwrite")
    write_folder(run, "new", overwrite=True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new", "run", "run.json"]


def test_overwrite_never_deletes_a_folder_of_other_files(tmp_path, refused):
    (tmp_path / "scan.dcm").touch()
    refused(lambda: write_folder(tmp_path, "new", overwrite=True), "not an earlier result")
    assert (tmp_path / "scan.dcm").exists()


def test_places_that_cannot_take_the_result_are_refused(tmp_path, refused, monkeypatch):
    (tmp_path / "file").touch()
    refused(lambda: write_file(tmp_path, "", overwrite=True), "is a folder")
    refused(lambda: write_folder(tmp_path / "file", "a", overwrite=True), "is a file")
    refused(lambda: write_file(tmp_path / "file" / "a", ""), "cannot be written")
    monkeypatch.chdir(tmp_path)
    refused(lambda: write_folder(".", "a", overwrite=True), "working folder")


def test_results_follow_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        write_file(tmp_path / "file", "")
        write_folder(tmp_path / "folder", "a")
    finally:
        os.umask(before)
    assert [(tmp_path / name).stat().st_mode & 0o777 for name in ("file", "folder")] == [0o640, 0o750]


@pytest.mark.parametrize(
    ("text", "name"),
    [("GTV 1", "GTV_1"), ("../L/R", "L_R"), ("..", "unnamed"), ("NUL", "_NUL"), ("é" * 200, "é" * 50)],
)
def test_safe_names(text, name):
    assert safe_name(text) == name
