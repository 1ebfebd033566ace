import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_array_equal

from volmotion.io.images import read_volume
from volmotion.io.structures import read_structures


@pytest.fixture
def labels(small_grid):
    array = np.zeros(small_grid.shape, np.uint8)
    array[1:3, 1:4, 2:7], array[4, 5, :3] = 1, 4
    return array


def test_names_come_from_files_labels_or_the_user(tmp_path, save_itk, small_grid, labels):
    mask = save_itk("masks/dose=gtv.nii.gz", (labels == 1) * np.uint8(255), small_grid)
    save_itk("masks/organs.seg.nrrd", labels, small_grid)
    structures = read_structures(tmp_path / "masks", f"PTV={mask}", grid=small_grid)
    assert list(structures) == ["dose=gtv", "organs_1", "organs_4", "PTV"]
    for structure, label in zip(structures.values(), (1, 1, 4, 1), strict=True):
        assert_array_equal(structure.array, labels == label, strict=True)
    assert list(read_structures(str(mask), grid=small_grid)) == ["dose=gtv"]


@pytest.mark.parametrize("orientation", ["RAS", "PIL", "SLA", "AIR"])
def test_a_mask_stored_in_another_order_is_put_back(tmp_path, small_grid, labels, orientation):
    sitk.WriteImage(sitk.DICOMOrient(small_grid.sitk_image(labels), orientation), str(tmp_path / "a.nii"))
    assert_array_equal(read_structures(tmp_path / "a.nii", grid=small_grid)["a_1"].array, labels == 1)


def test_bad_masks(tmp_path, save_itk, small_grid, labels, refused):
    def read(array, grid=small_grid, **options):
        return read_structures(save_itk("a.mha", array, grid, **options), grid=small_grid)

    refused(lambda: read(labels, small_grid.window(start=0.5, step=1, size=(9, 7, 5))), "a.mha", "Resample")
    refused(lambda: read(labels * 0), "a.mha", "empty")
    refused(lambda: read(labels / 2), "0.5", "whole numbers")
    refused(lambda: read(labels - 1.0), "-1", "whole numbers")
    refused(lambda: read(np.where(labels, np.nan, 0)), "nan")
    refused(lambda: read(np.arange(labels.size).reshape(labels.shape)), "like an image")
    refused(lambda: read([labels, labels], interval_s=1.0), "2 volumes")


def test_bad_names(tmp_path, save_itk, small_grid, labels, refused):
    gtv, other = (save_itk(name, labels.clip(0, 1), small_grid) for name in ("gtv.mha", "other.mha"))
    refused(lambda: read_structures(gtv, f"GTV={other}", grid=small_grid), gtv, other, "NAME=path")
    refused(lambda: read_structures(f"GTV={tmp_path}", grid=small_grid), "2 images")
    refused(lambda: read_structures(f"={gtv}", grid=small_grid), "lacks a name")
    refused(lambda: read_structures("GTV=gone.nii", grid=small_grid), "gone.nii", "no such file")


def test_real_segmentations(data_dir):
    folder = data_dir / "formats/slicer_seg_nrrd"
    grid = read_volume(folder / "CTChest4.nrrd").grid
    expected = sitk.GetArrayFromImage(sitk.ReadImage(str(folder / "Segmentation.seg.nrrd")))
    structures = read_structures(folder / "Segmentation.seg.nrrd", grid=grid)
    assert_array_equal(list(structures.values())[1].array, expected == 2)
