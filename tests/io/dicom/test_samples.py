"""Files from scanners and other programs, against their published answers."""

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from volmotion.geometry import Grid
from volmotion.io.cine import read_cine
from volmotion.io.describe import describe
from volmotion.io.images import read_vectors, read_volume
from volmotion.io.landmarks import read_landmarks
from volmotion.io.scan import read_scan
from volmotion.io.structures import read_structure_set, read_structures
from volmotion.io.traces import read_trace

# nibabel leaves a REC file open.
pytestmark = pytest.mark.filterwarnings("ignore:unclosed file.*REC:ResourceWarning")


@pytest.fixture
def samples(data_dir):
    return data_dir / "formats"


def on_grid(path, grid):
    """nibabel's (t, z, y, x) values at the grid's voxels, which must be the file's own."""
    image = nibabel.load(path)
    affine = image.header.get_affine(origin="scanner") if path.suffix == ".PAR" else image.affine
    indices = nibabel.affines.apply_affine(np.linalg.inv(affine), grid.points() * (-1, -1, 1))
    assert np.abs(indices - indices.round()).max() < 0.02
    assert indices.round().min() == 0
    assert len(indices) == np.prod(image.shape[:3])
    return image.get_fdata()[tuple(indices.round().astype(int).T)].T.reshape(-1, *grid.shape)


@pytest.mark.parametrize(
    ("scan", "answer", "series"),
    [
        ("ibsi_ct_rtstruct/dicom", "ibsi_ct_rtstruct/nifti/image/*", ()),
        ("siemens_sagittal/classic", "siemens_sagittal/ref/2_gre*", ()),
        ("siemens_xa_enhanced_temporal/dicom", "siemens_xa_enhanced_temporal/ref/*", ()),
        ("philips_classic_multiphase/dicom", "philips_classic_multiphase/ref/*", ()),
        ("philips_enhanced_not_time/dicom", "philips_enhanced_not_time/ref/*e1.nii", ["801.1"]),
        ("philips_enhanced_not_time/dicom", "philips_enhanced_not_time/ref/*hz.nii", ["801.2"]),
        ("parrec/phantom_EPI_asc_CLEAR_2_1.PAR", "parrec/*2_1.PAR", ()),
    ],
)
def test_scan_has_the_published_values_in_the_published_places(samples, scan, answer, series):
    found = read_scan(samples / scan, series=series)
    ours, theirs = np.array([v.array for v in found]), on_grid(next(samples.glob(answer)), found.grid)
    assert ours.shape == theirs.shape
    for volume, expected in zip(ours, theirs, strict=True):
        # dcm2niix gives Philips data a scale of its own.
        scale = volume.std() / expected.std() if scan.startswith("philips") else 1
        assert np.allclose(volume, expected * scale, atol=1e-4 * volume.max())


def test_par_slices_each_have_their_own_scale(samples):
    scan = read_scan(path := samples / "parrec/phantom_varscale.PAR")
    assert np.allclose([volume.array for volume in scan], on_grid(path, scan.grid), atol=1e-2)


@pytest.mark.parametrize(
    ("read", "name", "words"),
    [
        (read_scan, "parrec/phantom_truncated.PAR", "truncated"),
        (read_scan, "philips_enhanced_not_time/dicom", "--series"),
        (read_scan, "siemens_sagittal/mosaic", "mosaic"),
        (read_cine, "siemens_sagittal/mosaic", "mosaic"),
    ],
)
def test_sample_that_must_not_load_is_refused(samples, refused, read, name, words):
    refused(lambda: read(samples / name), words)


def test_4d_ct_equals_simpleitk(data_dir):
    scan = read_scan(data_dir / "thorax-4dct/dicom")
    for volume, folder in zip(scan, sorted((data_dir / "thorax-4dct/dicom").iterdir()), strict=True):
        image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
        assert scan.grid.difference(Grid.from_sitk(image)) is None
        assert np.array_equal(volume.array, sitk.GetArrayViewFromImage(image))


def test_dicom_cine_equals_its_nifti(data_dir):
    ours, theirs = (read_cine(data_dir / "liver-cine" / name) for name in ("a-dicom", "a.nii.gz"))
    assert len(ours) == len(list((data_dir / "liver-cine/a-dicom").iterdir()))
    for frame, expected in zip(ours, theirs, strict=False):
        assert frame.grid.difference(expected.grid) is None
        assert np.array_equal(frame.array, expected.array)
        assert frame.time_s == pytest.approx(expected.time_s, abs=0.01)


def test_ibsi_mask_is_matched_exactly(samples):
    grid = read_scan(samples / "ibsi_ct_rtstruct/dicom").grid
    mask = read_structures(samples / "ibsi_ct_rtstruct/dicom", grid=grid)["GTV-1"].array
    assert mask.sum() == 125_256
    assert np.array_equal(mask, on_grid(samples / "ibsi_ct_rtstruct/nifti/mask/mask.nii.gz", grid)[0])


def test_breast_case_has_its_heart_and_one_empty_structure(samples):
    grid = Grid.from_axes(
        (110, 200, 280), spacing_mm=(2, 2, 3), origin_mm=(-275, -524, -140.44), direction=np.eye(3)
    )
    found = read_structure_set([samples / "rtstruct_breast/rtss.dcm"], grid)
    assert (len(found.masks), found.empty) == (9, ["Areola"])
    assert found.masks["Heart"].volume_ml == pytest.approx(440.23, rel=0.02)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", ["binary", "binary_fractional", "binary_overlap", "binary_single_frame", "true_fractional"]
)
def test_segmentation_agrees_with_highdicom(samples, name):
    path = samples / f"dicom_seg/seg_image_ct_{name}.dcm"
    volume = highdicom.seg.segread(path).get_volume()
    grid = Grid(volume.spatial_shape, volume.affine[:, [2, 1, 0, 3]])
    masks = [mask.array for mask in read_structures(path, grid=grid).values()]
    assert np.array_equal(np.stack(masks, axis=-1), volume.array >= 0.5)


@pytest.mark.parametrize("name", ["Segmentation", "SegmentationOverlapping"])
def test_slicer_segments_have_their_names_and_layers(samples, name):
    image = sitk.ReadImage(path := samples / f"slicer_seg_nrrd/{name}.seg.nrrd")
    masks = read_structures(path, grid=read_volume(path.with_name("CTChest4.nrrd")).grid)
    layers = sitk.GetArrayFromImage(image).reshape(*image.GetSize()[::-1], -1)
    assert len(masks) == sum(key.endswith("_LabelValue") for key in image.GetMetaDataKeys())
    for n, (found, mask) in enumerate(masks.items()):
        label, layer, value = (image.GetMetaData(f"Segment{n}_{k}") for k in ("Name", "Layer", "LabelValue"))
        centre = np.argwhere(layers[..., int(layer)] == int(value)).mean(axis=0)[::-1].tolist()
        assert found == label
        assert np.allclose(mask.centroid_mm, image.TransformContinuousIndexToPhysicalPoint(centre), atol=1e-3)


def test_registration_equals_the_field_it_was_made_from(samples):
    ours, theirs = (read_vectors(samples / "dicom_reg_deformable" / name) for name in ("dro.dcm", "vf.mha"))
    assert np.array_equal(ours[0], theirs[0])
    assert ours[1].difference(theirs[1]) is None


def test_unity_frames_equal_those_of_elektas_converter(samples):
    cine = read_cine(samples / "unity_cine_bin")
    assert cine.times_s == pytest.approx([0, 44.742, 74.638], abs=2e-3)
    for path, frame in cine.with_sources():
        assert np.array_equal(frame.array.squeeze(), pydicom.dcmread(path.with_suffix(".dcm")).pixel_array)
        assert frame.grid.difference(read_cine(path.with_suffix(".dcm"), rate_hz=5)[0].grid) is None
    assert np.allclose(cine[0].grid.origin_mm, (57.2, -166.215, 208.015), atol=1e-3)


def test_converted_unity_frames_need_a_rate(samples, refused):
    refused(lambda: read_cine(*samples.glob("unity_cine_bin/*/*.dcm")), "--rate")


def test_trackrad_time_is_the_last_numpy_axis(samples):
    cine = read_cine(case := samples / "trackrad_example/Z_001")
    expected = sitk.GetArrayFromImage(sitk.ReadImage(case / "images/Z_001_frames.mha"))
    assert np.allclose(np.stack([frame.array.squeeze() for frame in cine], axis=-1), expected)
    assert np.allclose(cine.times_s, np.arange(10) / 8)
    assert "geometry" in describe(case).facts


def test_old_fcsv_and_vxp_are_read(samples):
    assert len(read_landmarks(samples / "vxp_and_old_fcsv/fiducials-rect-2.fcsv")) == 8
    assert read_trace(samples / "vxp_and_old_fcsv/sine.vxp")
