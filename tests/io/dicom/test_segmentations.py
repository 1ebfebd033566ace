import numpy as np
import pytest

from volmotion.io.structures import read_structures


@pytest.fixture
def segmentation(export):
    """A label map of one frame, whose pixels are 96 to 143."""

    def write(**tags):
        segments = [export.item(SegmentNumber=100, SegmentLabel="GTV")]
        path = export.image(
            export.pixels()[2],
            k=2,
            Modality="SEG",
            SegmentationType="LABELMAP",
            SegmentSequence=segments,
            **tags,
        )
        return path.parent

    return write


def test_label_marks_its_own_voxels(export, segmentation):
    assert np.array_equal(
        read_structures(segmentation(), grid=export.grid)["GTV"].array, export.pixels() == 100
    )


@pytest.mark.parametrize(
    ("tags", "words"),
    [
        ({"ImagePositionPatient": [-5, 7, 21]}, "do not lie on the scan's voxels"),
        ({"ImagePositionPatient": None}, "no place"),
        ({"Rows": 60000}, "claims"),
    ],
)
def test_frames_that_cannot_be_placed_are_refused(export, segmentation, refused, tags, words):
    refused(lambda: read_structures(segmentation(**tags), grid=export.grid), words)
