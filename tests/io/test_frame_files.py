import numpy as np
import pytest

from volmotion.io.cine import read_cine
from volmotion.io.describe import describe


@pytest.fixture
def folder(tmp_path, save_itk, small_grid):
    grid = small_grid.window(start=0, step=1, size=(9, 7, 1))
    for n in (1, 2, 10):
        save_itk(f"f{n}.mha", np.full(grid.shape, n, np.float32), grid)
    return tmp_path


def tabled(folder, header, *times):
    rows = [f"f{n}.mha,{time}" for n, time in zip((1, 2, 10), times, strict=True)]
    (folder / "times.csv").write_text("\n".join([header, *rows]))
    return folder / "times.csv"


@pytest.mark.parametrize(
    "table",
    [
        ("path,time_s", 0.5, 0, 0.25),
        ("file,time_ms", 500, 0, 250),
        ("Filename,Timestamp", "2024-11-15T00:00:00.25", "2024-11-14 23:59:59.75", "2024-11-15T00:00:00"),
    ],
)
def test_table_gives_each_file_its_time(folder, table):
    for cine in (read_cine(tabled(folder, *table)), read_cine(folder)):
        assert [(frame.array.flat[0], frame.time_s) for frame in cine] == [(2, 0), (10, 0.25), (1, 0.5)]


def test_a_table_refuses_a_rate_and_a_series(folder, refused):
    table = tabled(folder, "path,time_s", 0, 1, 2)
    refused(lambda: read_cine(folder, rate_hz=4), table.name, "Leave --rate out")
    refused(lambda: describe(table, rate_hz=4), "Leave --rate out")
    refused(lambda: read_cine(table, series=["3"]), "Leave --series out")


def test_trackrad_case_refuses_a_rate(tmp_path, refused):
    (tmp_path / "frame-rate.json").write_text("8")
    refused(lambda: read_cine(tmp_path, rate_hz=4), "frame-rate.json", "Leave --rate out")


def test_files_with_no_table_need_a_rate(folder, refused):
    refused(lambda: read_cine(folder), "--rate")
    cine = read_cine(folder, rate_hz=4)
    assert [(frame.array.flat[0], frame.time_s) for frame in cine] == [(1, 0), (2, 0.25), (10, 0.5)]


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (("path,time_s", 0, 250, 500), "unit of time"),
        (("path,time_s", 0, 0, 1), "one plane and time"),
        (("path,time", 0, 1, 2), "time_s or time_ms"),
        (("path,time_s", 0, 1, "2\nf1.mha,3"), "twice"),
        (("path,time_s", 0, 1, "2\nf4.mha,3"), "f4.mha"),
    ],
)
def test_unclear_table_is_refused(folder, refused, table, words):
    refused(lambda: read_cine(tabled(folder, *table)), words)


@pytest.mark.parametrize(("rate", "words"), [("fast", "frames per second"), ("8", "_frames.mha")])
def test_incomplete_trackrad_case_is_refused(tmp_path, refused, rate, words):
    (tmp_path / "frame-rate.json").write_text(rate)
    refused(lambda: read_cine(tmp_path), words)
