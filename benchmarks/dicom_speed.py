"""Time reading a 4D DICOM of 1,500 files, against SimpleITK reading the same series.

Both read from the page cache. SimpleITK is told each phase's folder, and volmotion only their parent.
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.data import get_testdata_file
from pydicom.uid import generate_uid

import volmotion as vm

N_PHASES, N_SLICES, N_REPEATS = 10, 150, 3


def write_export(folder: Path, side: int) -> None:
    """The header is that of a GE scanner, from pydicom's samples, with a few of its private elements."""
    dataset = pydicom.dcmread(str(get_testdata_file("CT_small.dcm", download=False)))
    for tag in [element.tag for element in dataset if element.tag.is_private][25:]:
        del dataset[tag]
    dataset.Rows = dataset.Columns = side
    dataset.PixelData = np.random.default_rng(0).integers(0, 2000, (side, side), np.int16).tobytes()
    for phase in range(N_PHASES):
        (folder / str(phase)).mkdir()
        dataset.SeriesInstanceUID, dataset.SeriesNumber = generate_uid(), phase + 1
        dataset.SeriesDescription = f"Gated, {10 * phase}.0%"
        for k in range(N_SLICES):
            dataset.SOPInstanceUID, dataset.InstanceNumber = generate_uid(), k + 1
            dataset.ImagePositionPatient = [-250, -250, 2.5 * k]
            dataset.save_as(folder / str(phase) / f"{k}.dcm", enforce_file_format=True)


def ours(folder: Path) -> list[float]:
    return [float(volume.array[-1, 1, 2]) for volume in vm.read_scan(folder)]


def simpleitk(folder: Path) -> list[float]:
    names = (sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(phase)) for phase in sorted(folder.iterdir()))
    return [float(sitk.ReadImage(series)[2, 1, N_SLICES - 1]) for series in names]


def seconds(read: Callable[[Path], object], folder: Path) -> tuple[float, float]:
    """Of the processor, and on the clock."""
    processor_s, clock_s = time.process_time(), time.perf_counter()
    read(folder)
    return time.process_time() - processor_s, time.perf_counter() - clock_s


def main() -> None:
    for side in (256, 512):
        with tempfile.TemporaryDirectory() as name:
            write_export(folder := Path(name), side)
            assert ours(folder) == simpleitk(folder)
            runs = [[seconds(read, folder) for read in (ours, simpleitk)] for _ in range(N_REPEATS)]
        for clock, (ours_s, theirs_s) in zip(("processor", "clock"), np.median(runs, axis=0).T, strict=True):
            print(
                f"{side} x {side}, {clock}: volmotion {ours_s:.2f} s, SimpleITK {theirs_s:.2f} s, "
                f"ratio {ours_s / theirs_s:.2f}"
            )


if __name__ == "__main__":
    main()
