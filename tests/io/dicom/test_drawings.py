import numpy as np
import pydicom
import pytest

from volmotion.io.landmarks import read_landmarks
from volmotion.io.structures import read_structure_set, read_structures
from volmotion.workflows import fit


@pytest.fixture
def tumour(export):
    return {"GTV": [export.box((1, 5), (1, 4), 2)]}


def test_inner_contour_is_a_hole_and_structures_may_overlap(export, tumour):
    path = export.structures(tumour | {"wall": [*tumour["GTV"], export.box((2, 3), (2, 2), 2)]})
    masks, expected = read_structures(path, grid=export.grid), np.zeros(export.grid.shape, bool)
    expected[2, 1:5, 1:6] = True
    assert np.array_equal(masks["GTV"].array, expected)
    expected[2, 2, 2:4] = False
    assert np.array_equal(masks["wall"].array, expected)


def test_structures_with_no_area_are_reported_as_empty(export, tumour, refused):
    box = tumour["GTV"][0]
    path = export.structures(tumour | {"none": [], "marker": [box[:1]], "line": [box[:2]]})
    assert read_structure_set([path], export.grid).empty == ["none", "marker", "line"]
    assert list(read_structures(path, grid=export.grid, names=["gtv"])) == ["GTV"]
    refused(lambda: read_structures(path, grid=export.grid, names=["none"]), "'none'", "GTV")


def test_point_structures_are_landmarks(export, tumour):
    landmarks = read_landmarks(export.structures(tumour | {"marker": [[(1, -2, 3)]]}))
    assert (landmarks.names, landmarks.points_mm.tolist()) == (("marker",), [[1, -2, 3]])


def test_another_frame_of_reference_is_refused(export, tumour, refused):
    export.volume(series=1), export.volume(series=2)
    path = export.structures(tumour, frame_of_reference="9.9")
    refused(lambda: fit.fit_files([export.folder], export.folder.parent / "m", structures=[path]), "frame of")


@pytest.mark.parametrize(
    ("contours", "words"),
    [
        (lambda box: [box + 1e6], "beyond any patient"),
        (lambda box: [box + 500], "None of its structures"),
        (lambda box: [box, box[:, ::-1]], "parallel planes"),
    ],
)
def test_misplaced_contours_are_refused(export, tumour, refused, contours, words):
    path = export.structures({"GTV": contours(tumour["GTV"][0])})
    refused(lambda: read_structures(path, grid=export.grid), words)


def test_contour_with_fewer_points_than_it_announces_is_refused(export, tumour, refused):
    dataset = pydicom.dcmread(path := export.structures(tumour))
    dataset.ROIContourSequence[0].ContourSequence[0].NumberOfContourPoints = 5
    dataset.save_as(path)
    refused(lambda: read_structures(path, grid=export.grid), "cut short")


def test_structure_set_that_is_cut_anywhere_is_refused(export, refused):
    path = export.structures({name: [export.box((1, 5), (1, 4), k) for k in range(4)] for name in "ab"})
    data = path.read_bytes()
    for length in range(200, len(data), 3):
        path.write_bytes(data[:length])
        refused(lambda: read_structures(path, grid=export.grid), path)


def test_image_is_not_a_structure_set(export, refused):
    refused(lambda: read_structures(export.volume()[0], grid=export.grid), "not a structure set")


@pytest.fixture
def reference_of(export, monkeypatch):
    """The reference phase with which a fit would start."""

    def stop(scan, *, reference, **options):
        raise LookupError(reference)

    def run(*structures, **options):
        with pytest.raises(LookupError) as caught:
            fit.fit_files([export.folder], export.folder.parent / "m", structures=structures, **options)
        return caught.value.args[0]

    for n, name in enumerate(["60%", "0%", "30%", "Average"]):
        export.volume(n, series=n + 1, SeriesDescription=name)
    monkeypatch.setattr(fit, "fit_subject_model", stop)
    return run


def test_reference_is_the_phase_that_was_drawn_on(export, tumour, reference_of, refused):
    path = export.structures(tumour, series=1)
    assert reference_of(path) == reference_of(export.folder) == 2
    refused(lambda: reference_of(path, reference=0), "drawn on phase 2")
    other = export.structures({"liver": tumour["GTV"]}, series=2, name="other")
    refused(lambda: reference_of(path, other), "drawn on phase 0")


def test_structures_drawn_on_the_average_need_a_reference(export, tumour, reference_of, refused):
    path = export.structures(tumour, series=4)
    refused(lambda: reference_of(path), "--reference")
    assert reference_of(path, reference=1) == 1
