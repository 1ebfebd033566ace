import csv

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from volmotion.geometry import Landmarks, Track
from volmotion.io.landmarks import read_landmarks, read_tracks, write_landmarks, write_tracks

HEADER = "name,x_mm,y_mm,z_mm\n"
CLEAN = HEADER + "dome,1.5,-2.25,1200.125\ntip,0.5,4,6\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", name="points.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , ").replace("\n", ",,\n,,,\n\n"),
        CLEAN.replace("-", "\N{MINUS SIGN}").replace("1.5", "1.5 mm").replace("tip", "tip\xa0"),
        CLEAN.replace("1200.125", '"1,200.125"'),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        'Patient 7; "exhale\n\n' + CLEAN,
        "Z (mm),Note,NAME,X [mm],y mm\n1200.125,,dome,1.5,-2.25\n6,unsure,tip,0.5,4",
    ],
)
def test_a_table_as_users_save_it_gives_the_clean_result(saved, text):
    landmarks = read_landmarks(saved(text))
    assert landmarks.names == ("dome", "tip")
    assert landmarks.points_mm.tolist() == [[1.5, -2.25, 1200.125], [0.5, 4, 6]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "No header"),
        ("name,x,y,z\na,1,2,3", "No header with x_mm, y_mm, z_mm"),
        ("name,x_mm,y_mm,z_mm,X_mm\na,1,2,3,4", "x_mm twice"),
        (HEADER, "no rows"),
        (HEADER + "\na,1,NaN,3", "Line 3 has 'NaN' for y_mm"),
        (HEADER + "a,1,2 cm,3", "'2 cm'"),
        (HEADER + "a,1,2", "nothing for z_mm"),
        (HEADER + ",1,2,3", "Line 2 has no name"),
        (HEADER + "a,1,5,2,5,3,5", "decimal commas"),
        (HEADER + 'a,"1,234",2,3', "decimals or thousands"),
        ("name;x_mm;y_mm;z_mm\na;1,5;2;3\nb;1.234;2;3", "'1.234' on line 3"),
        (HEADER + "a,1,2,3\na,4,5,6", "used 2 times"),
        (HEADER + "a,1,2,3\nb,4,5,6\nTotal,5,7,9", "Line 4 is the sum"),
        pytest.param(HEADER + '"a,1,2,3\n' + "b,4,5,6\n" * 20000, "quote", id="open quote"),
        ("time_s," + HEADER + "0,a,1,2,3", "holds tracks"),
    ],
)
def test_an_unclear_table_is_refused_with_its_cause(saved, refused, text, cause):
    refused(lambda: read_landmarks(saved(text)), "points.csv", cause)


def test_files_that_are_no_table(tmp_path, saved, refused):
    refused(lambda: read_landmarks(saved(CLEAN, "utf-16")), "UTF-8")
    refused(lambda: read_landmarks(saved(CLEAN, name="a.fcsv")), "three numbers")
    refused(lambda: read_landmarks(tmp_path / "gone.csv"), "no such file")
    refused(lambda: read_landmarks(tmp_path), "cannot be read")


def test_names_stay_text_in_a_spreadsheet_and_come_back_unchanged(tmp_path, noise):
    names = ("=1+1", "+x", "-5 mm", "@a", "'=b", "'c", 'a,"b"\nc', "007", "résumé")
    points = -noise(len(names), 3).astype(np.float64)
    write_landmarks(Landmarks(names, points), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))[1:]
    assert not any(row[0].startswith(tuple("=+-@")) for row in rows)
    assert_array_equal(np.array([row[1:] for row in rows], dtype=float), points)
    landmarks = read_landmarks(tmp_path / "a.csv")
    assert landmarks.names == names
    assert_array_equal(landmarks.points_mm, points)


def test_long_tracks_with_live_timestamps_come_back_exactly(tmp_path, noise):
    tracks = {name: Track(1.8e9 + np.arange(n) / 7, noise(n, 3)) for name, n in (("b", 5000), ("=a", 3))}
    write_tracks(tracks, tmp_path / "a.csv")
    read = read_tracks(tmp_path / "a.csv")
    assert list(read) == ["b", "=a"]
    for name, track in tracks.items():
        assert_array_equal(read[name].times_s, track.times_s)
        assert_array_equal(read[name].points_mm, track.points_mm)


def test_interleaved_tracks_are_split_by_name_and_checked(saved, refused):
    text = "time_s," + HEADER + "0,b,1,2,3\n0,a,4,5,6\n1,b,7,8,9\n"
    assert read_tracks(saved(text))["b"].points_mm.tolist() == [[1, 2, 3], [7, 8, 9]]
    refused(lambda: read_tracks(saved(text + "0.5,b,0,0,0")), "points.csv", "backwards on line 5")
    refused(lambda: read_tracks(saved("target_time_s," + text)), "forecasts")
    refused(lambda: read_tracks(saved(CLEAN)), "No header with time_s")


def test_real_landmarks_read_as_in_numpy(data_dir):
    path = data_dir / "thorax-4dct/landmarks/00.csv"
    expected = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(1, 2, 3))
    assert_array_equal(read_landmarks(path).points_mm, expected)
