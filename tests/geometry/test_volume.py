import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from volmotion import Frame, Grid, InputError, Volume
from volmotion.errors import import_extra


@pytest.fixture
def volume(oblique_grid):
    return Volume(np.random.default_rng(0).random(oblique_grid.shape), oblique_grid)


@pytest.mark.parametrize("library", ["sitk", "nibabel", "ants", "pyvista"])
def test_volume_survives_a_trip_through_each_library(volume, library):
    back = getattr(Volume, f"from_{library}")(getattr(volume, f"to_{library}")())
    np.testing.assert_array_equal(back.array, volume.array)
    np.testing.assert_allclose(back.grid.affine, volume.grid.affine, atol=1e-4)


def test_each_library_puts_a_voxel_in_the_same_place(volume):
    x, y, z = 5, 11, 17
    point, value = volume.grid.to_world((x, y, z)), volume.array[z, y, x]
    nifti, ants_image, mesh = volume.to_nibabel(), volume.to_ants(), volume.to_pyvista()
    np.testing.assert_allclose(nifti.affine[:3] @ (x, y, z, 1) * (-1, -1, 1), point, atol=1e-4)
    ants = import_extra("ants", extra="ants")
    np.testing.assert_allclose(
        ants.transform_index_to_physical_point(ants_image, (x, y, z)), point, atol=1e-3
    )
    nearest = np.linalg.norm(mesh.points - point, axis=1).argmin()
    assert nifti.dataobj[x, y, z] == ants_image[x, y, z] == mesh["values"][nearest] == value


def test_sheared_volume_survives_nifti():
    affine = np.eye(4)
    affine[1, 2] = 0.2
    back = Volume.from_nibabel(Volume(np.ones((30, 4, 4)), Grid((30, 4, 4), affine)).to_nibabel())
    np.testing.assert_allclose(back.grid.affine, affine, atol=1e-6)


def test_mask_has_the_centre_and_volume_that_itk_measures(oblique_grid):
    mask = Volume(
        np.linalg.norm(oblique_grid.points() - oblique_grid.centre_mm - 7, axis=1).reshape(oblique_grid.shape)
        < 12,
        oblique_grid,
    )
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(mask.to_sitk())
    np.testing.assert_allclose(mask.cropped().centroid_mm, shapes.GetCentroid(1))
    assert mask.volume_ml == pytest.approx(shapes.GetPhysicalSize(1) / 1000)


@pytest.mark.parametrize("cut", [np.s_[7:8, :, :], np.s_[:, 7:8, :], np.s_[:, :, 7:8]])
def test_slice_cut_along_any_axis_keeps_its_pixels_in_place(volume, cut):
    frame = Frame.from_sitk(volume.to_sitk()[cut], time_s=1.8e9 + 0.2)
    x, y, z = volume.grid.to_index(frame.grid.points()).round().astype(int).T
    assert frame.array.shape[0] == 1
    assert frame.time_s == 1.8e9 + 0.2
    np.testing.assert_array_equal(frame.array.ravel(), volume.array[z, y, x])


def test_images_that_are_not_one_volume_are_refused(volume):
    mesh = volume.to_pyvista()
    mesh.clear_data()
    ants = import_extra("ants", extra="ants")
    for convert, image, message in [
        (Volume.from_sitk, sitk.Image(4, 4, sitk.sitkFloat32), "2 dimensions"),
        (Volume.from_sitk, sitk.Image([4, 4, 4], sitk.sitkVectorFloat32, 3), "3 values per voxel"),
        (Volume.from_nibabel, nibabel.Nifti1Image(np.zeros((2, 2, 2, 2)), np.eye(4)), "one 3D image"),
        (Volume.from_nibabel, nibabel.Nifti1Image(np.zeros((2, 2, 2)), None), "neither a qform"),
        (Volume.from_ants, ants.from_numpy(np.zeros((4, 4), np.float32)), "one 3D image"),
        (Volume.from_pyvista, mesh, "no active point scalars"),
    ]:
        with pytest.raises(InputError, match=message):
            convert(image)


def test_missing_library_names_its_extra():
    with pytest.raises(InputError, match=r"\[ants\]"):
        import_extra("no_such_library", extra="ants")
