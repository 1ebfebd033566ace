import os
import tracemalloc
from contextlib import suppress

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from volmotion.errors import InputError


@pytest.fixture(autouse=True)
def no_library_noise(capfd, caplog):
    yield
    assert capfd.readouterr().err == ""
    # pydicom's log is silent unless a program asks for it.
    assert all(record.name.startswith("pydicom") for record in caplog.get_records("call"))


@pytest.fixture
def refused():
    """Check that a call raises a one-line InputError holding all of some words."""

    def check(call, *words):
        with pytest.raises(InputError) as caught:
            call()
        message = str(caught.value)
        assert "\n" not in message
        for word in words:
            assert str(word) in message

    return check


@pytest.fixture(scope="session")
def small_grid(oblique_grid):
    return oblique_grid.window(start=0, step=1, size=(9, 7, 5))


@pytest.fixture
def noise():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.uniform(1, 100, shape).astype(np.float32)


@pytest.fixture
def save_itk(tmp_path):
    """Write a 3D image or field, or with an interval a 4D image, by SimpleITK alone."""

    def save(name, array, grid, *, interval_s=None, start_s=0.0, compress=True):
        if interval_s is None:
            image = grid.sitk_image(array)
        else:
            image = sitk.JoinSeries([grid.sitk_image(volume) for volume in array], start_s, interval_s)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        sitk.WriteImage(image, str(tmp_path / name), compress)
        return tmp_path / name

    return save


@pytest.fixture
def save_nifti(tmp_path):
    """Write a (..., z, y, x) array by nibabel alone, with some header fields set."""

    def save(name, array, grid, *, interval=1.0, units=("mm", "sec"), **fields):
        image = nibabel.Nifti1Image(array.T, np.diag([-1, -1, 1, 1]) @ grid.affine)
        image.header.set_xyzt_units(*units)
        image.header["pixdim"][4] = interval
        for field, value in fields.items():
            image.header[field] = value
        image.to_filename(tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def refused_cheaply(refused):
    def check(call):
        # The first call imports the reader.
        refused(call)
        tracemalloc.start()
        try:
            refused(call)
            assert tracemalloc.get_traced_memory()[1] < 5e6
        finally:
            tracemalloc.stop()

    return check


@pytest.fixture
def fuzz():
    """Read a file after each of many seeded injuries. Only InputError may come out."""
    words = [b"\xff\xff\xff\x7f", b"\0\0\0\0", b"-1", b"nan", b"1e99", b"9e307", b"0", b"\\", b"\n", b"[]"]

    def run(path, read, *, start=0):
        rng, sound = np.random.default_rng(0), path.read_bytes()
        read()
        for _ in range(int(os.environ.get("VOLMOTION_FUZZ_ROUNDS", "150"))):
            at, kind = rng.integers(start, len(sound)), rng.integers(8)
            new = rng.bytes(1) if kind < 3 else words[rng.integers(len(words))]
            rest = {6: sound[at:], 7: b""}.get(kind, sound[at + len(new) :])
            path.write_bytes(sound[:at] + new + rest)
            with suppress(InputError):
                read()

    return run
