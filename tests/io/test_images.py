import gzip
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from volmotion.geometry import Grid, Volume
from volmotion.io.images import read_vectors, read_volume, write_vectors, write_volume

SUFFIXES = [".nii", ".nii.gz", ".mha", ".nrrd"]


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize("suffix", [*SUFFIXES, ".mhd", ".nhdr"])
def test_reads_what_simpleitk_writes(save_itk, small_grid, noise, suffix, dtype, compress):
    array = noise(*small_grid.shape).astype(dtype)
    volume = read_volume(str(save_itk("a" + suffix, array, small_grid, compress=compress)))
    assert_array_equal(volume.array, array)
    assert_allclose(volume.grid.affine, small_grid.affine, atol=1e-4)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_simpleitk_reads_our_images_and_masks(tmp_path, small_grid, noise, suffix):
    array, path = noise(*small_grid.shape), tmp_path / f"a{suffix}"
    for values, dtype in ((array, np.float32), (array > 50, np.uint8)):
        write_volume(Volume(values, small_grid), path, overwrite=True)
        image = sitk.ReadImage(str(path))
        assert_array_equal(sitk.GetArrayFromImage(image), values.astype(dtype), strict=True)
        assert_allclose(Grid.from_sitk(image).affine, small_grid.affine, atol=1e-4)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_fields_move_points_as_they_do_in_itk(tmp_path, save_itk, small_grid, noise, suffix):
    vectors = noise(*small_grid.shape, 3)
    write_vectors(vectors, small_grid, tmp_path / f"ours{suffix}")
    field = sitk.ReadImage(str(tmp_path / f"ours{suffix}"), sitk.sitkVectorFloat64)
    point = small_grid.to_world([4, 3, 2])
    moved = sitk.DisplacementFieldTransform(field).TransformPoint(point.tolist())
    assert_allclose(moved, point + vectors[2, 3, 4], atol=0.01)
    read, grid = read_vectors(save_itk(f"theirs{suffix}", vectors, small_grid))
    assert_array_equal(read, vectors)
    assert grid.difference(small_grid) is None


def test_nifti_fields_are_written_as_1007_and_1006_is_ras(tmp_path, save_nifti, small_grid, noise):
    vectors = noise(*small_grid.shape, 3)
    write_vectors(vectors, small_grid, tmp_path / "lps.nii")
    image = nibabel.load(tmp_path / "lps.nii")
    assert (image.shape, image.header["intent_code"]) == ((9, 7, 5, 1, 3), 1007)
    path = save_nifti("ras.nii", np.asarray(image.dataobj).T, small_grid, intent_code=1006)
    assert_array_equal(read_vectors(path)[0], vectors * [-1, -1, 1])
    assert_allclose(read_vectors(path)[0], sitk.GetArrayFromImage(sitk.ReadImage(str(path))))


def test_big_endian_scaled_nifti2_in_metres(tmp_path, small_grid, noise):
    affine = np.diag([-0.001, -0.001, 0.001, 1]) @ small_grid.affine
    image = nibabel.Nifti2Image(noise(9, 7, 5), affine, nibabel.Nifti2Header(endianness=">"), dtype="i2")
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "a.nii.gz")
    volume = read_volume(tmp_path / "a.nii.gz")
    assert_allclose(volume.array.T, nibabel.load(tmp_path / "a.nii.gz").get_fdata(), rtol=1e-6)
    assert_allclose(volume.grid.affine, small_grid.affine, atol=1e-6)


def test_gzip_in_several_members(tmp_path, save_itk, small_grid, noise):
    array = noise(*small_grid.shape)
    data = save_itk("a.nii", array, small_grid).read_bytes()
    parts = (gzip.compress(data[start : start + 300]) for start in range(0, len(data), 300))
    (tmp_path / "b.nii.gz").write_bytes(b"".join(parts))
    assert_array_equal(read_volume(tmp_path / "b.nii.gz").array, array)


NRRD = """NRRD0004
type: short
dimension: 3
space: right-anterior-superior
sizes: 4 3 2
space directions: (0,2,0) (-3,0,0) (0,0,4)
space origin: (10,20,30)
endian: big
encoding: raw
byte skip: -1
data file: a.raw
"""
METAIMAGE = """NDims = 3
DimSize = 4 3 2
ElementSpacing = 2 3 4
Position = -10 -20 30
Orientation = 0 -1 0 1 0 0 0 0 1
ElementByteOrderMSB = True
HeaderSize = -1
ElementType = MET_SHORT
ElementDataFile = a.raw
"""


@pytest.fixture
def typed(tmp_path):
    def write(header):
        (tmp_path / "a.raw").write_bytes(b"preamble" + np.arange(24, dtype=">i2").tobytes())
        path = tmp_path / ("a.nhdr" if "encoding" in header else "a.mhd")
        path.write_text(header)
        return path

    return write


@pytest.mark.parametrize("header", [NRRD, METAIMAGE, METAIMAGE.replace("Size = -1", "Size = 8")])
def test_typed_headers_mean_what_they_do_to_simpleitk(typed, header):
    ours, theirs = read_volume(typed(header)), Volume.from_sitk(sitk.ReadImage(str(typed(header))))
    assert_array_equal(ours.array, theirs.array)
    assert_allclose(ours.grid.affine, theirs.grid.affine)


@pytest.mark.parametrize(
    ("header", "old", "new", "cause"),
    [
        (NRRD, "NRRD0004", "PNG", "NRRD header"),
        (NRRD, "space origin", "content", "place it"),
        (NRRD, "right-anterior-superior", "scanner-xyz", "place it"),
        (NRRD, "4 3 2", "4 3", "disagree"),
        (NRRD, "(-3,0,0)", "none", "three axes"),
        (NRRD, "encoding: raw", "encoding: bzip2", "bzip2"),
        (NRRD, "endian: big\n", "", "endian"),
        (NRRD, "a.raw", "b.raw", "'b.raw' is missing"),
        (NRRD, "a.raw", "s%03d.raw 1 2 1", "several files"),
        (NRRD, "4 3 2", "4 3 20", "truncated"),
        (METAIMAGE, "ElementSpacing", "Comment", "voxel size"),
        (METAIMAGE, "2 3 4", "2 0 4", "zero spacing"),
        (METAIMAGE, "2 3 4", "2 three 4", "damaged"),
        (METAIMAGE, "NDims = 3", "NDims = 4", "disagree"),
        (METAIMAGE, "ElementDataFile", "Comment", "no complete"),
        (METAIMAGE, "a.raw", "LIST", "several files"),
        (METAIMAGE, "NDims", "BinaryData = False\nNDims", "as text"),
        (METAIMAGE.replace("HeaderSize = -1\n", ""), "4 3 2", "40000 30000 20000", "beyond any scan"),
        (
            METAIMAGE.replace("Size = -1", "Size = 0\nCompressedData = True"),
            "4 3 2",
            "900 900 900",
            "truncated",
        ),
    ],
)
def test_bad_text_headers(typed, refused, header, old, new, cause):
    path = typed(header.replace(old, new))
    refused(lambda: read_volume(path), path, cause)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"dim": [3, 30000, 30000, 30000, 1, 1, 1, 1]}, "beyond any scan"),
        ({"dim": [3, 9, -7, 5, 1, 1, 1, 1]}, "damaged"),
        ({"dim": [5, 9, 7, 1, 2, 2, 1, 1]}, "at each time"),
        ({"datatype": 99}, "damaged"),
        ({"datatype": 32}, "complex"),
        ({"magic": b"ni1"}, "NIfTI header"),
        ({"sform_code": 0, "qform_code": 0}, "neither"),
        ({"sform_code": 0, "pixdim": [1, 1, 0, 1, 1, 1, 1, 1]}, "zero spacing"),
        ({"qoffset_x": 500}, "disagree"),
    ],
)
def test_bad_nifti_headers(save_itk, small_grid, noise, refused, fields, cause):
    path = save_itk("a.nii", noise(*small_grid.shape), small_grid)
    data = path.read_bytes()
    header = nibabel.Nifti1Header(data[:348])
    for field, value in fields.items():
        header[field] = value
    path.write_bytes(header.binaryblock + data[348:])
    refused(lambda: read_volume(path), path, cause)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_cut_anywhere_is_refused(save_itk, small_grid, noise, refused, suffix, compress):
    path = save_itk("a" + suffix, noise(*small_grid.shape), small_grid, compress=compress)
    data = path.read_bytes()
    for length in [*range(0, len(data), 41), len(data) - 1]:
        path.write_bytes(data[:length])
        refused(lambda: read_volume(path), path)


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_one_wrong_bit_in_compressed_voxels_is_caught(save_itk, small_grid, noise, refused, suffix):
    path = save_itk("a" + suffix, noise(*small_grid.shape), small_grid)
    data = bytearray(path.read_bytes())
    data[-100] ^= 1
    path.write_bytes(data)
    refused(lambda: read_volume(path), path, "damaged")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_nan_is_refused(save_itk, small_grid, noise, refused, suffix):
    vectors = noise(*small_grid.shape, 3)
    vectors[1, 2, 3] = np.nan
    refused(lambda: read_volume(save_itk("a" + suffix, vectors[..., 0], small_grid)), "a" + suffix, "NaN")
    refused(lambda: read_vectors(save_itk("b" + suffix, vectors, small_grid)), "b" + suffix, "NaN")


def test_the_wrong_kind_of_file_is_named(tmp_path, save_itk, save_nifti, small_grid, noise, refused):
    (tmp_path / "IM0001").write_bytes(bytes(128) + b"DICM")
    (tmp_path / "a.PAR").touch()
    (tmp_path / "a.png").touch()
    sitk.WriteImage(sitk.Image(4, 3, sitk.sitkUInt8), str(tmp_path / "flat.mha"))
    save_itk("field.mha", noise(*small_grid.shape, 3), small_grid)
    save_nifti("4d.nii", noise(3, *small_grid.shape), small_grid)
    causes = {"IM0001": "DICOM", "a.PAR": "REC file", "a.png": "suffix", "gone.nii": "no such file"}
    causes |= {"": "DICOM", "flat.mha": "2 dimensions", "field.mha": "vectors", "4d.nii": "3 volumes"}
    causes |= {"a.png/a.nii": "cannot be read"}
    for name, cause in causes.items():
        refused(lambda name=name: read_volume(tmp_path / name), tmp_path / name, cause)
    refused(lambda: read_vectors(tmp_path / "4d.nii"), "not a displacement field")


def test_vectors_of_unknown_meaning_are_refused(save_itk, save_nifti, small_grid, noise, refused):
    refused(lambda: read_vectors(save_nifti("a.nii", noise(3, 1, 5, 7, 9), small_grid)), "does not say")
    path = save_itk("a.nrrd", noise(5, 7, 9, 3), small_grid)
    path.write_bytes(path.read_bytes().replace(b"left-posterior", b"right-anterior"))
    refused(lambda: read_vectors(path), "does not say")


def test_refused_writes_leave_nothing(tmp_path, small_grid, noise, refused):
    volume = Volume(noise(5, 7, 9), small_grid)
    refused(lambda: write_volume(volume, tmp_path / "a.mhd"), "a.mhd", ".mha")
    refused(lambda: write_volume(volume, tmp_path / "a.MHA"), "lower case")
    refused(lambda: write_vectors(noise(9, 7, 5, 3), small_grid, tmp_path / "a.nii"), "shape")
    refused(lambda: write_vectors(noise(5, 7, 9, 3) * np.nan, small_grid, tmp_path / "a.nii"), "NaN")
    long = Volume(noise(1, 1, 40000), Grid((1, 1, 40000), np.eye(4)))
    refused(lambda: write_volume(long, tmp_path / "a.nii"), "32767")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_running_out_of_space_is_reported_and_leaves_nothing(
    tmp_path, oblique_grid, noise, refused, capfd, suffix
):
    resource = pytest.importorskip("resource")
    volume = Volume(noise(*oblique_grid.shape), oblique_grid)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        refused(lambda: write_volume(volume, tmp_path / f"a{suffix}"), f"a{suffix}", "free space")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    if suffix == ".mha":
        # ITK's writer prints a line of its own, which cannot be switched off.
        capfd.readouterr()
    assert not list(tmp_path.iterdir())


def test_importing_the_readers_loads_no_image_library():
    code = "import sys, volmotion.io.describe; assert not {'SimpleITK', 'nibabel'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "name",
    [
        "liver-4dmri/subject18/volumes/exhale.nii.gz",
        "formats/siemens_sagittal/ref/2_gre_field_mapping_PMUlog.nii",
        "formats/philips_enhanced_not_time/ref/Philips_WIP_B0_NS_801_e2_fieldmaphz.nii",
        "formats/slicer_seg_nrrd/CTChest4.nrrd",
        "formats/trackrad_example/Z_001/images/Z_001_frames.mha",
    ],
)
def test_real_files_read_as_in_simpleitk(data_dir, name):
    ours, theirs = read_volume(data_dir / name), Volume.from_sitk(sitk.ReadImage(str(data_dir / name)))
    assert_allclose(ours.array, theirs.array, atol=1e-3)
    assert_allclose(ours.grid.affine, theirs.grid.affine, atol=1e-3)
