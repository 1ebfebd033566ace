import numpy as np
import pytest

from volmotion.io.cine import read_cine
from volmotion.io.describe import describe

PLANES = {"sagittal": [0, 1, 0, 0, 0, -1], "coronal": [1, 0, 0, 0, 0, -1]}


@pytest.fixture
def film(export):
    """Six frames of two planes in turn. `tags` gives those of the nth, whose pixels are n."""

    def write(tags, numbers=range(6)):
        for n in reversed(numbers):
            plane = {"ImageOrientationPatient": list(PLANES.values())[n % 2]}
            export.image(np.full((6, 8), n, "<i2"), **(plane | tags(n)))
        return export.folder

    return write


def shown(cine):
    return [frame.array.flat[0] for frame in cine]


def at_ten(n):
    return {"AcquisitionTime": f"1000{n / 2:05.2f}"}


def at_midnight(n):
    return {"AcquisitionTime": ["235959", "235959.5", "000000", "000000.5", "000001", "000001.5"][n]}


@pytest.mark.parametrize(
    "tags",
    [
        at_ten,
        at_midnight,
        lambda n: at_midnight(n) | {"AcquisitionDate": "20241231"},
        lambda n: at_midnight(n) | {"AcquisitionDate": "20241231" if n < 2 else "20250101"},
        lambda n: {"AcquisitionDateTime": f"202401011000{n / 2:05.2f}+0100"},
        lambda n: {"AcquisitionTime": "100000", "TriggerTime": 500 * n},
        lambda n: at_ten(n) | {"series": n % 2},
        lambda n: at_ten(n) | {"series": n},
    ],
)
def test_planes_arrive_in_turn_at_their_own_times(film, tags):
    cine = read_cine(film(tags))
    assert shown(cine) == list(range(6))
    assert np.allclose(cine.times_s, np.arange(6) / 2)
    assert [plane.name for plane in cine.planes] == list(PLANES)


def test_frame_lies_where_its_header_says(film):
    grid = read_cine(film(at_ten))[0].grid
    assert np.allclose(grid.to_world([[2, 1, 0]]), [[-5, 7 + 3, 20 - 2]])
    assert grid.spacing_mm[2] == 5


def test_rate_counts_all_planes_and_keeps_the_place_of_a_lost_frame(film, refused):
    folder = film(lambda n: {"InstanceNumber": n + 1}, [0, 1, 2, 4, 5])
    refused(lambda: read_cine(folder), "--rate")
    refused(lambda: read_cine(folder, rate_hz=0), "--rate")
    assert np.allclose(read_cine(folder, rate_hz=4).times_s, [0, 0.25, 0.5, 1, 1.25])


def test_two_cines_are_listed_and_series_picks_one(film, refused):
    film(at_ten)
    folder = film(lambda n: at_ten(n) | {"series": 2}, range(10, 16))
    refused(lambda: read_cine(folder), "2 cines", "--series")
    assert len(describe(folder).facts["cines"]) == 2
    assert shown(read_cine(folder, series=["2"])) == list(range(10, 16))


def test_cine_is_found_beside_a_scan(export, film, refused):
    export.volume(series=5)
    refused(lambda: read_cine(export.folder), "more than once")
    assert len(read_cine(film(at_ten))) == 6


def test_fast_volumes_are_whole_frames(export):
    for n in range(3):
        export.volume(pixels=np.full((5, 6, 8), n, "<i2"), **at_ten(n))
    cine = read_cine(export.folder)
    assert (shown(cine), cine[0].grid.shape) == ([0, 1, 2], (5, 6, 8))


def test_enhanced_frames_have_their_own_times(export):
    def content(n, _):
        return {"FrameContentSequence": {"FrameAcquisitionDateTime": f"2024010110000{n}"}}

    cine = read_cine(export.enhanced([(2, 0), (0, 0), (1, 0)], content))
    assert (shown(cine), cine.times_s.tolist()) == ([0, 200, 400], [0, 1, 2])


@pytest.mark.parametrize(
    ("tags", "rate_hz", "words"),
    [
        (lambda n: at_ten(n) | {"SliceThickness": None}, None, "SliceThickness"),
        (lambda n: {"InstanceNumber": 1}, 4, "share an InstanceNumber"),
        (lambda n: {"AcquisitionTime": f"100000.00{n}"}, None, "no usable times"),
    ],
)
def test_frames_that_cannot_be_placed_or_timed_are_refused(film, refused, tags, rate_hz, words):
    refused(lambda: read_cine(film(tags), rate_hz=rate_hz), words)
