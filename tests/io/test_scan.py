import pickle
import tracemalloc

import nibabel
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from volmotion.io.scan import read_scan
from volmotion.io.stored import Inflater


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.mha", "a.nrrd"])
def test_a_4d_file_can_be_read_in_any_order(save_itk, small_grid, noise, name):
    phases = noise(4, *small_grid.shape)
    scan = read_scan(save_itk(name, phases, small_grid, interval_s=1.0))
    assert_allclose(scan.grid.affine, small_grid.affine, atol=1e-4)
    for index in (2, 0, -1, 1, 1):
        assert_array_equal(scan[index].array, phases[index])
    assert scan[::-2].names == (f"{name}[3]", f"{name}[1]")
    assert_array_equal([volume.array for volume in pickle.loads(pickle.dumps(scan[1:]))], phases[1:])


def test_a_slicer_sequence_of_three_phases_is_not_a_field(save_itk, small_grid, noise, refused):
    phases = noise(*small_grid.shape, 3)
    path = save_itk("a.seq.nrrd", phases, small_grid)
    refused(lambda: read_scan(path), "vectors")
    path.write_bytes(path.read_bytes().replace(b"kinds: vector", b"kinds: list"))
    assert_array_equal([volume.array for volume in read_scan(path)], np.moveaxis(phases, 3, 0))


def test_folders_are_read_in_natural_order_and_lists_as_given(tmp_path, save_itk, small_grid):
    names = ["phase_0.nii.gz", "Phase_20.mhd", "phase_100.nrrd"]
    paths = [save_itk(name, np.full((5, 7, 9), k, "i2"), small_grid) for k, name in enumerate(names)]
    for stray in ("notes.txt", "phase_0.json", "._phase_0.nii.gz"):
        (tmp_path / stray).write_text("stray")
    assert read_scan(tmp_path).names == tuple(names)
    assert [volume.array.max() for volume in read_scan(str(tmp_path))] == [0, 1, 2]
    assert [volume.array.max() for volume in read_scan(*paths[::-1])] == [2, 1, 0]


def test_the_odd_phase_is_named_even_if_it_comes_first(tmp_path, save_itk, small_grid, noise, refused):
    save_itk("p0.nii", noise(5, 7, 9), small_grid.window(start=0, step=(1, 1, 2), size=(9, 7, 5)))
    for name in ("p1.nii", "p2.nii"):
        save_itk(name, noise(5, 7, 9), small_grid)
    refused(lambda: read_scan(tmp_path), "p0.nii has", "x 6 mm rather than", "2 other phases")


def test_a_long_scan_needs_little_memory_and_one_pass(save_nifti, oblique_grid, noise, monkeypatch):
    grid = oblique_grid.window(start=0, step=1, size=(32, 24, 16))
    phases = np.repeat(noise(1, *grid.shape).round(), 120, axis=0)
    scan = read_scan(save_nifti("a.nii.gz", phases, grid))
    starts = []
    monkeypatch.setattr("volmotion.io.stored.Inflater", lambda *args: starts.append(args) or Inflater(*args))
    tracemalloc.start()
    n_read = sum(1 for _ in scan)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (n_read, len(starts)) == (120, 1)
    assert peak < phases.nbytes / 5


def test_a_bad_phase_is_named_when_it_is_read(save_nifti, small_grid, noise, refused):
    phases = noise(3, *small_grid.shape)
    phases[1, 0, 0, 0] = np.nan
    path = save_nifti("a.nii", phases, small_grid)
    scan = read_scan(path)
    refused(lambda: scan[1], "a.nii[1]", "NaN")
    path.write_bytes(path.read_bytes()[:-8])
    refused(lambda: scan[2], path, "truncated")


def test_a_mask_among_the_phases_is_not_taken_for_one(tmp_path, save_itk, small_grid, noise, refused):
    mask = np.zeros(small_grid.shape, "u1")
    mask[2, 2:5, 2:5] = 1
    paths = save_itk("gtv.nii", mask, small_grid), save_itk("p.nii", noise(5, 7, 9).astype("u1"), small_grid)
    refused(lambda: list(read_scan(tmp_path)), "gtv.nii", "looks like a mask")
    assert len(list(read_scan(*paths))) == 2


def test_what_is_not_a_scan(tmp_path, save_nifti, small_grid, noise, refused):
    refused(read_scan, "No image file")
    refused(lambda: read_scan(tmp_path), tmp_path, "no image files")
    (tmp_path / "series").mkdir()
    (tmp_path / "series" / "IM1").write_bytes(bytes(128) + b"DICM")
    refused(lambda: read_scan(tmp_path), "DICOM")
    volume = save_nifti("a.nii", noise(5, 7, 9), small_grid)
    refused(lambda: read_scan(volume, tmp_path / "series"), "one format")
    (tmp_path / "series" / "IM1").unlink()
    refused(lambda: read_scan(volume, tmp_path), "given twice")
    refused(lambda: read_scan(volume, save_nifti("b.nii", noise(2, 5, 7, 9), small_grid)), "b.nii", "alone")
    refused(lambda: read_scan(save_nifti("c.nii", noise(4, 1, 7, 9), small_grid)), "4 frames of one slice")
    save_nifti("a.nii.gz", noise(5, 7, 9), small_grid)
    refused(lambda: read_scan(tmp_path), "same image")


def test_a_real_4d_file_reads_as_in_nibabel(data_dir):
    path = data_dir / "formats/parrec/example4d.nii.gz"
    assert_array_equal([volume.array for volume in read_scan(path)], nibabel.load(path).get_fdata().T)
