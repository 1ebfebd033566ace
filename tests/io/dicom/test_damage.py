import numpy as np
import pydicom
import pytest

from volmotion.io.cine import read_cine
from volmotion.io.images import read_vectors
from volmotion.io.scan import read_scan
from volmotion.io.structures import read_structures


def test_damaged_slice_gives_only_input_errors(export, fuzz):
    fuzz(
        export.volume(RescaleSlope=2, InstanceNumber=1)[0], lambda: list(read_scan(export.folder)), start=128
    )


def test_damaged_frame_gives_only_input_errors(export, fuzz):
    paths = [export.image(export.pixels()[0], AcquisitionTime=f"10000{n}") for n in range(3)]
    fuzz(paths[0], lambda: list(read_cine(export.folder)), start=128)


def test_damaged_enhanced_file_gives_only_input_errors(export, fuzz):
    frames = [(phase, k) for phase in range(2) for k in range(2)]
    path = export.enhanced(frames, lambda n, _: {"FrameContentSequence": {"TemporalPositionIndex": n}})
    fuzz(path, lambda: list(read_scan(path)), start=128)


def test_damaged_structure_set_gives_only_input_errors(export, fuzz):
    path = export.structures({"GTV": [export.box((1, 5), (1, 4), k) for k in range(3)]})
    fuzz(path, lambda: read_structures(path, grid=export.grid), start=128)


def test_damaged_registration_gives_only_input_errors(export, fuzz):
    grid = export.grid.window(start=0, step=1, size=(2, 2, 2))
    path = export.registration(np.ones((2, 2, 2, 3)), grid, Pre=np.diag([2, 2, 2, 1]))
    fuzz(path, lambda: read_vectors(path), start=128)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("claim", [{"Rows": 8192, "Columns": 8192}, {"NumberOfFrames": 2**31 - 1}])
def test_absurd_size_is_refused_before_memory_is_taken(export, refused_cheaply, claim, compressed):
    for path in export.volume():
        dataset = pydicom.dcmread(path)
        if compressed:
            dataset.compress(pydicom.uid.RLELossless)
        dataset.update(claim)
        dataset.save_as(path)
    refused_cheaply(lambda: list(read_scan(export.folder)))
