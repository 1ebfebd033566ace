import json

import numpy as np
import pytest

from volmotion.io.landmarks import read_landmarks

POINTS = [[1.5, -2, 3], [4, 5, -6]]
COLUMNS = "# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
LPS_ROWS = '1,1.5,-2,3,0,0,0,1,1,1,0,"a, left",,\n2,4,5,-6,0,0,0,1,1,1,0,b,,,2,0\n'
RAS_ROWS = "1,-1.5,2,3,0,0,0,1,1,1,0,a,,\n2,-4,-5,-6,0,0,0,1,1,1,0,b,,\n"
VTK = "# vtk DataFile Version 3.0\n{}\n{}\nDATASET POLYDATA\nPOINTS 2 float\n"


def markups(points, **settings):
    placed = [{"label": f"p{n}", "position": point} for n, point in enumerate(points)]
    unplaced = {"label": "later", "position": [0, 0, 0], "positionStatus": "undefined"}
    return json.dumps({"markups": [{"controlPoints": [*placed, unplaced], **settings}]})


FILES = {
    "lps.fcsv": f"# CoordinateSystem = LPS\n{COLUMNS}{LPS_ROWS}",
    "one.fcsv": f"# CoordinateSystem = 1\n{COLUMNS}{LPS_ROWS}",
    "unplaced.fcsv": f"# CoordinateSystem = LPS\n{COLUMNS}{LPS_ROWS}3,0,0,0,0,0,0,1,1,1,0,c,,,0,0\n",
    "spreadsheet.fcsv": f"# CoordinateSystem = LPS,,,,\n{COLUMNS}{LPS_ROWS},,,,\n",
    "ras.fcsv": f"# CoordinateSystem = RAS\n{COLUMNS}{RAS_ROWS}",
    "zero.fcsv": f"# CoordinateSystem = 0\n{COLUMNS}{RAS_ROWS}",
    "old.fcsv": "# Fiducial List file\na,-1.5,2,3,1,1\nb,-4,-5,-6,1,1\n",
    "lps.mrk.json": markups(POINTS, coordinateSystem="LPS"),
    "ras.mrk.json": markups([[-1.5, 2, 3], [-4, -5, -6]], coordinateSystem="RAS"),
    "um.mrk.json": markups((1000 * np.array(POINTS)).tolist(), coordinateUnits=["um", "UCUM", "micrometer"]),
    "elastix.txt": "point\n2\n1.5 -2 3\n4 5 -6\n",
    "outputpoints.txt": "".join(
        f"Point\t0\t; InputPoint = [ 0 0 0 ]\t; OutputPoint = [ {x} {y} {z} ]\n" for x, y, z in POINTS
    ),
    "plain.vtk": VTK.format("points", "ASCII") + "1.5 -2 3 4\n5 -6\nVERTICES 2 4\n",
    "slicer.vtk": VTK.format("3D Slicer output. SPACE=RAS", "ASCII") + "-1.5 2 3 -4 -5 -6\n",
    "binary.vtk": VTK.format("points", "BINARY").encode() + np.array(POINTS, ">f4").tobytes(),
}


@pytest.fixture
def saved(tmp_path):
    def save(name, data):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_points(saved, name):
    assert np.allclose(read_landmarks(saved(name, FILES[name])).points_mm, POINTS)


@pytest.mark.parametrize(
    "text", ["sep=;\n1,5;-2;3\n4;5;-6", '"1.5","-2","3"\n"4","5","-6"', "1,5\t\N{MINUS SIGN}2\t3\n4\t5\t-6"]
)
def test_bare_columns_may_come_from_a_spreadsheet(saved, text):
    assert np.allclose(read_landmarks(saved("a.csv", text), coordinates="lps").points_mm, POINTS)


def test_slicer_labels_are_the_names(saved):
    assert read_landmarks(saved("a.fcsv", FILES["lps.fcsv"])).names == ("a, left", "b")


@pytest.mark.parametrize("separator", [" ", "\t", ",", "; "])
@pytest.mark.parametrize(("coordinates", "signs"), [("lps", 1), ("ras", (-1, -1, 1))])
def test_bare_columns_are_what_the_user_says(saved, separator, coordinates, signs):
    path = saved("a.pts", "# POPI\n" + "\r\n".join(separator.join(map(str, point)) for point in POINTS))
    assert np.allclose(read_landmarks(path, coordinates=coordinates).points_mm * signs, POINTS)


@pytest.mark.parametrize(
    ("text", "coordinates"), [("2\t3\t4\t\n", "dirlab"), ("1 2 3", "index"), ("index\n1\n1 2 3", None)]
)
def test_indices_count_the_voxels_of_the_scan(saved, refused, small_grid, text, coordinates):
    found = read_landmarks(path := saved("a.txt", text), coordinates=coordinates, grid=small_grid)
    assert np.allclose(found.points_mm, small_grid.to_world([[1, 2, 3]]))
    refused(lambda: read_landmarks(path, coordinates=coordinates), "voxel indices")


@pytest.mark.parametrize(
    ("name", "text", "coordinates", "words"),
    [
        ("a.txt", "1 2 3", None, "--coordinates"),
        ("a.txt", "1 2 3", "xyz", "Choose from"),
        ("a.txt", "point\n3\n1 2 3", None, "announces 3"),
        ("a.txt", "point\n1\n1 2", None, "three numbers"),
        ("a.txt", "1 2 3\n#N/A 2 3\n4 5 6", "lps", "Line 2"),
        ("a.txt", "1,234\t2\t3", "lps", "decimals or thousands"),
        ("a.csv", "name,x_mm,y_mm,z_mm\na,1,2,3", "ras", "header"),
        ("a.fcsv", "# CoordinateSystem = 2\na,1,2,3", None, "neither"),
        ("a.fcsv", COLUMNS, None, "no points"),
        ("a.json", "[]", None, "not a file of points"),
        ("a.vtk", "# vtk", None, "POINTS"),
        ("a.vtk", "BINARY\nPOINTS 99999999999 double\n", None, "damaged"),
    ],
)
def test_unclear_points_are_refused(saved, refused, name, text, coordinates, words):
    refused(lambda: read_landmarks(saved(name, text), coordinates=coordinates), words)


def test_huge_file_is_refused_before_memory_is_taken(saved, refused_cheaply):
    with (path := saved("a.json", "{}")).open("ab") as file:
        file.truncate(10**8)
    refused_cheaply(lambda: read_landmarks(path))


@pytest.mark.parametrize("name", ["lps.fcsv", "um.mrk.json", "elastix.txt", "plain.vtk", "binary.vtk"])
def test_damaged_points_give_only_input_errors(saved, fuzz, name):
    fuzz(path := saved(name, FILES[name]), lambda: read_landmarks(path))
