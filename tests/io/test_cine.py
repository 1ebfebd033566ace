import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from volmotion.geometry import Frame
from volmotion.io.cine import read_cine, write_cine


@pytest.fixture
def plane(small_grid):
    return small_grid.window(start=0, step=1, size=(9, 7, 1))


@pytest.mark.parametrize("size", [(1, 7, 5), (9, 1, 5), (9, 7, 1)])
@pytest.mark.parametrize("name", ["a.nii.gz", "a.mha", "a.nrrd"])
def test_pixels_keep_their_place_whichever_axis_is_thin(save_itk, small_grid, noise, name, size):
    grid = small_grid.window(start=2, step=1, size=size)
    pixels = noise(3, *grid.shape)
    frames = list(read_cine(save_itk(name, pixels, grid, interval_s=0.2, start_s=1.5)))
    assert [frame.time_s for frame in frames] == [1.5, 1.7, 1.9]
    for frame, expected in zip(frames, pixels, strict=True):
        x, y, z = np.rint(grid.to_index(frame.grid.points())).astype(int).T
        assert frame.grid.shape[0] == 1
        assert_array_equal(frame.array.ravel(), expected[z, y, x])


def test_planes_merge_in_time_order_and_ties_keep_the_files_order(save_nifti, plane, noise):
    fast = save_nifti("z.nii", noise(4, 1, 7, 9), plane, interval=0.1)
    slow = save_nifti("a.nii", noise(2, 1, 7, 9), plane, interval=250, toffset=50, units=("mm", "msec"))
    cine = read_cine(fast, str(slow))
    expected = [(fast, 0), (slow, 0.05), (fast, 0.1), (fast, 0.2), (fast, 0.3), (slow, 0.3)]
    for _ in range(2):
        assert [(path, frame.time_s) for path, frame in cine.with_sources()] == expected
    assert len(cine) == 6
    assert cine.planes[1].times_s.tolist() == [0.05, 0.3]


def test_nrrd_with_a_time_axis_in_milliseconds(tmp_path):
    header = (
        "NRRD0004\ntype: uchar\ndimension: 4\nspace: LPS\nsizes: 3 2 1 2\nspace origin: (0,0,0)\n"
        "space directions: (1,0,0) (0,1,0) (0,0,5) none\nkinds: domain domain domain time\n"
        'spacings: nan nan nan 250\naxis mins: nan nan nan 100\nunits: "" "" "" "ms"\nencoding: raw\n\n'
    )
    (tmp_path / "a.nrrd").write_bytes(header.encode() + bytes(range(12)))
    assert [(f.time_s, f.array.min()) for f in read_cine(tmp_path / "a.nrrd")] == [(0.1, 0), (0.35, 6)]


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"interval": -0.2}, "running backwards"),
        ({"interval": 0}, "interval is 0 s"),
        ({"interval": np.nan}, "interval is nan"),
        ({"interval": 200}, "interval is 200 s"),
        ({"units": ("mm", "unknown")}, "no frame interval"),
        ({"interval": 5, "units": ("mm", "hz")}, "no frame interval"),
        ({"toffset": np.nan}, "first frame's time"),
    ],
)
def test_bad_timing(save_nifti, plane, noise, refused, header, cause):
    path = save_nifti("a.nii", noise(3, 1, 7, 9), plane, **header)
    refused(lambda: read_cine(path), path, cause)


def test_bad_cines(tmp_path, save_nifti, save_itk, plane, noise, refused):
    pixels = noise(3, 1, 7, 9)
    pixels[2, 0, 1, 1] = np.nan
    path = save_nifti("a.nii", pixels, plane)
    refused(lambda: list(read_cine(path)), path, "Frame 2", "NaN")
    (tmp_path / "link.nii").symlink_to(path)
    refused(lambda: read_cine(path, tmp_path / "link.nii"), "given twice")
    refused(lambda: read_cine(save_nifti("b.nii", noise(5, 7, 9), plane)), "b.nii", "not a cine")
    refused(lambda: read_cine(save_nifti("c.nii", noise(1, 7, 9), plane)), "no frame interval")
    path = save_itk("d.mha", noise(3, 1, 7, 9), plane, interval_s=0.2)
    image = sitk.ReadImage(str(path))
    image.SetDirection(np.roll(np.eye(4), 1, axis=0).ravel().tolist())
    sitk.WriteImage(image, str(path))
    refused(lambda: read_cine(path), "mix space and time")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.mha", "a.nrrd"])
def test_simpleitk_reads_our_cines(tmp_path, plane, noise, name):
    pixels = noise(4, 1, 7, 9)
    write_cine((Frame(array, plane, 0.1 + 0.4 * k) for k, array in enumerate(pixels)), tmp_path / name)
    image = sitk.ReadImage(str(tmp_path / name))
    assert_array_equal(sitk.GetArrayFromImage(image), pixels)
    assert_allclose(image.GetSpacing()[3], 0.4, atol=1e-6)
    corner = image.TransformIndexToPhysicalPoint((8, 6, 0, 0))
    assert_allclose(corner[:3], plane.to_world([8, 6, 0]), atol=1e-3)
    assert read_cine(tmp_path / name).planes[0].times_s.tolist() == [0.1, 0.5, 0.9, 1.3]


def test_frames_that_a_file_cannot_hold(tmp_path, plane, noise, refused):
    def write(times_s, last_grid=plane, scale=1.0):
        frames = [Frame(noise(1, 7, 9) * scale, plane, time_s) for time_s in times_s[:-1]]
        write_cine([*frames, Frame(noise(1, 7, 9), last_grid, times_s[-1])], tmp_path / "a.nii")

    refused(lambda: write([0]), "two frames")
    refused(lambda: write([0, 0.2, 0.5]), "Frame 1", "even")
    refused(lambda: write([1, 0]), "backwards")
    refused(lambda: write([0, 1], scale=np.nan), "NaN")
    refused(lambda: write([0, 1], plane.window(start=1, step=1, size=(9, 7, 1))), "its own file")
    refused(lambda: write([1.8e9 + 10, 1.8e9 + 11]), "start time")
    assert not list(tmp_path.iterdir())


def test_a_real_cine_reads_as_in_simpleitk(data_dir):
    path = data_dir / "liver-cine/a.nii.gz"
    frames = list(read_cine(path))
    assert_array_equal([frame.array for frame in frames], sitk.GetArrayFromImage(sitk.ReadImage(str(path))))
    assert frames[6].time_s == pytest.approx(1.0, abs=0.01)
