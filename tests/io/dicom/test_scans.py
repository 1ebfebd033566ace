import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.tag import Tag
from typer.testing import CliRunner

from volmotion.cli import app
from volmotion.geometry import Grid
from volmotion.io.describe import describe
from volmotion.io.images import read_volume
from volmotion.io.scan import read_scan


def phases(path, **options):
    return [volume.array.flat[0] / 200 for volume in read_scan(path, **options)]


def edit(paths, change):
    for path in paths:
        dataset = pydicom.dcmread(path)
        change(dataset)
        dataset.save_as(path)


@pytest.mark.parametrize(
    "names",
    [
        ["0.0%", "10.0%", "20.0%", "100.0%"],
        [f"P4^P100^S30{9 - n}^I0000{n}, Gated, {n * 25}.0%A" for n in range(4)],
        ["In 0%", "In 25%", "In 100%", "Ex 75%", "Ex 25%"],
        [f"Resp 2.0 B30f {name}" for name in ("0% In", "50% In", "100% In", "50% Ex")],
        ["T=0%,PR=95% -> 5%", "T=30%,PR=25% -> 35%", "T=60%,PR=55% -> 65%"],
        ["Resp 0 - 90 % delay 0%", "Resp 0 - 90 % delay 30%", "Resp 0 - 90 % delay 60%"],
        ["4D phase 1", "4D phase 2", "4D phase 10"],
        ["CT_4D-0%", "CT_4D-30%", "CT_4D-60%"],
        ["Thorax 3.0 B30-0%", "Thorax 3.0 B30-30%", "Thorax 3.0 B30-60%"],
    ],
)
def test_series_are_put_in_breathing_order_by_their_names(export, names):
    for phase, name in enumerate(names):
        export.volume(phase, series=20 - phase, SeriesDescription=name)
    assert phases(export.folder) == list(range(len(names)))


@pytest.mark.parametrize("name", ["Average", "Ave-IP(10) 0%-90%", "MIP", "t-MaxIP", "0-90%", "0 - 90 %"])
def test_average_and_projection_are_not_phases(export, name):
    for phase, text in enumerate(["0%", "50%", name]):
        export.volume(phase, series=phase + 1, SeriesDescription=text)
    assert phases(export.folder) == [0, 1]


def test_nested_folders_and_stray_files_are_read_and_reported(export):
    for phase in range(2):
        export.volume(phase, series=phase, name=lambda k, phase=phase: f"a/{k % 2}/{phase}/{9 - k}.IMA")
    export.image(export.pixels()[0], series=9, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    export.structures({"empty": []})
    (export.folder / "notes.txt").write_text("exported")
    (export.folder / "a" / "loop").symlink_to(export.folder)
    facts = describe(export.folder).facts
    assert facts["n_phases"] == 2
    assert len(facts["skipped"]) == 3


@pytest.mark.parametrize(
    "key",
    [
        *("NominalPercentageOfRespiratoryPhase", "TemporalPositionIndex", "TemporalPositionIdentifier"),
        *("NominalRespiratoryTriggerDelayTime", "TriggerTime", "AcquisitionNumber", "InstanceNumber"),
    ],
)
def test_repeated_positions_are_parted_by_each_key(export, key):
    for phase in (2, 0, 1):
        export.volume(phase, **({"InstanceNumber": 9 - phase} | {key: [0, 9, 10][phase]}))
    assert phases(export.folder) == [0, 1, 2]
    assert read_scan(export.folder).provenance.sorted_by == key


def test_philips_phase_number_wins_over_misleading_tags(export):
    for phase in range(3):
        paths = export.volume(phase, TemporalPositionIdentifier=1, TriggerTime=lambda k, p=phase: 9 * k - p)
        edit(paths, lambda dataset, phase=phase: dataset.add_new(0x20011008, "IS", phase + 1))
    assert phases(export.folder) == [0, 1, 2]


def test_user_may_name_the_key(export, refused):
    for phase in range(2):
        export.volume(phase, TemporalPositionIdentifier=phase, AcquisitionTime=f"10000{5 - phase}")
    assert phases(export.folder, phase_key="acquisitiontime") == [1, 0]
    refused(lambda: read_scan(export.folder, phase_key="TriggerTime"), "TemporalPositionIdentifier")


def test_report_needs_the_key_that_the_model_was_fitted_with(export, phantom_scan, tmp_path):
    for phase, volume in enumerate([phantom_scan[0], phantom_scan[len(phantom_scan) // 2]]):
        tags = {"TemporalPositionIdentifier": phase, "AcquisitionTime": f"10000{5 - phase}"}
        export.volume(grid=volume.grid, pixels=volume.array.astype("<i2"), **tags)

    def run(*words):
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)

    key, model, page = ("--phase-key", "AcquisitionTime"), tmp_path / "a.vmm", tmp_path / "a.html"
    run("fit", export.folder, *key, "--out", model)
    assert "another order" in run("report", model, "--scan", export.folder, "--out", page).stderr
    run("report", model, "--scan", export.folder, *key, "--out", page)
    assert "before and after the model moves it" in page.read_text()


def test_phase_key_that_leaves_holes_is_not_replaced_by_order(export, refused):
    export.volume(0, TemporalPositionIdentifier=1, InstanceNumber=1)
    export.volume(1, TemporalPositionIdentifier=lambda k: 2 + k % 2, InstanceNumber=2)
    refused(lambda: read_scan(export.folder), "complete table", "--phase-key")


@pytest.mark.parametrize(
    "content",
    [
        lambda phase, k: {"FrameContentSequence": {"TemporalPositionIndex": phase + 1}},
        lambda phase, k: {"FrameContentSequence": {"DimensionIndexValues": [k + 1, phase + 1]}},
        lambda phase, k: {
            "RespiratorySynchronizationSequence": {"NominalPercentageOfRespiratoryPhase": 30 * phase}
        },
    ],
)
def test_enhanced_frames_are_sorted_and_each_is_rescaled(export, content):
    pointers = [export.item(DimensionIndexPointer=Tag(tag)) for tag in ("InStackPositionNumber", 0x20051429)]
    frames = [(phase, k) for k in (2, 0, 3, 1) for phase in (1, 2, 0)]
    scan = read_scan(export.enhanced(frames, content, DimensionIndexSequence=pointers))
    assert scan.grid.difference(export.grid) is None
    assert np.array_equal([volume.array for volume in scan], [export.pixels(n) for n in range(3)])


@pytest.mark.parametrize(
    "syntax", ["RLELossless", "JPEGLSLossless", "JPEG2000Lossless", "JPEGLosslessProcess14_1"]
)
def test_compressed_pixels_are_unpacked(export, refused, syntax):
    gdcm = pytest.importorskip("gdcm")
    target = getattr(gdcm.TransferSyntax, syntax)
    pixels = np.tile(export.pixels(-1), (1, 11, 8))
    for path in export.volume(pixels=pixels):
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(target))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        assert pydicom.dcmread(path).file_meta.TransferSyntaxUID.is_compressed
    assert np.array_equal(read_volume(export.folder).array, pixels)
    edit(export.folder.iterdir(), lambda dataset: dataset.update({"Rows": 128}))
    refused(lambda: read_volume(export.folder), "Export it")


@pytest.mark.parametrize("syntax", [None, uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian])
def test_bare_deflated_and_big_endian_files_are_read(export, syntax):
    pixels = np.tile(export.pixels(-1), (1, 11, 8))
    for path in export.volume(pixels=pixels.astype(">i2") if syntax == uid.ExplicitVRBigEndian else pixels):
        dataset = pydicom.Dataset({element.tag: element for element in pydicom.dcmread(path)})
        if syntax:
            dataset.file_meta = pydicom.FileMetaDataset(export.item(TransferSyntaxUID=syntax))
            pydicom.dcmwrite(path, dataset, enforce_file_format=True)
        else:
            dataset.SpecificCharacterSet = "ISO_IR 100"
            pydicom.dcmwrite(path, dataset, implicit_vr=True)
    assert np.array_equal(read_volume(export.folder).array, pixels)


def test_bits_that_are_not_stored_are_ignored(export):
    export.volume(pixels=export.pixels(-1) & 0x0FFF, BitsStored=12, RescaleSlope=2, RescaleIntercept=-7)
    assert np.array_equal(read_volume(export.folder).array, 2 * export.pixels(-1) - 7)


@pytest.mark.parametrize("axes", ["+x+y-z", "-x-y+z", "-x+y+z", "+y-z+x", "+x-z-y", "+y+x+z", "oblique"])
def test_each_voxel_keeps_its_place_in_the_patient(export, oblique_grid, axes):
    direction = oblique_grid.direction
    if axes != "oblique":
        direction = np.transpose(
            [np.eye(3)["xyz".index(axes[n + 1])] * int(axes[n] + "1") for n in (0, 2, 4)]
        )
    grid = Grid.from_axes((4, 6, 8), spacing_mm=(1.5, 2, 3), origin_mm=(-5, 7, 20), direction=direction)
    export.volume(0, grid)
    volume = read_volume(export.folder)
    assert np.allclose(volume.grid.points()[volume.array.argsort(axis=None)], grid.points(), atol=1e-4)


def test_tilted_gantry_is_not_straightened(export):
    export.volume(ImagePositionPatient=lambda k: [0, k, 3 * k])
    assert np.allclose(read_volume(export.folder).grid.to_world([[0, 0, 3]]), [[0, 3, 9]])


def test_reference_image_in_another_plane_is_skipped(export):
    export.volume()
    export.image(export.pixels()[0], ImageOrientationPatient=[0, 1, 0, 0, 0, -1])
    assert read_scan(export.folder).provenance.skipped == ("1 image(s) in another plane",)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda paths: paths[1].unlink(), "gap"),
        (lambda paths: paths[0].unlink(), "not on the grid"),
        (lambda paths: [path.unlink() for path in paths[1:]], "one slice"),
        (lambda paths: shutil.copy(paths[0], f"{paths[0]} copy"), "duplicate"),
        (lambda paths: paths[0].write_bytes(paths[0].read_bytes()[:-9]), "truncated"),
        (lambda paths: edit(paths[:1], lambda dataset: dataset.pop("PixelData")), "no pixels"),
        (lambda paths: edit(paths[:1], lambda dataset: dataset.update({"Rows": 65535})), "claims"),
        (lambda paths: edit(paths, lambda dataset: dataset.update({"SeriesDescription": "0%"})), "twice"),
        (lambda paths: edit(paths, lambda dataset: dataset.update({"FrameOfReferenceUID": "9"})), "frame of"),
    ],
)
def test_one_faulty_phase_stops_the_read(export, refused, spoil, words):
    spoil([export.volume(n, series=n, SeriesDescription=f"{30 * n}%") for n in range(3)][1])
    refused(lambda: read_scan(export.folder), words)


def test_phase_that_was_exported_twice_into_its_series_is_refused(export, refused):
    for number, n in enumerate([0, 1, 1, 2]):
        export.volume(n, series=n, SeriesDescription=f"{30 * n}%", InstanceNumber=number)
    refused(lambda: read_scan(export.folder), "30%", "duplicates")


def test_partial_last_volume_is_refused(export, refused):
    [export.volume(n, InstanceNumber=n) for n in range(3)][-1][-1].unlink()
    refused(lambda: read_scan(export.folder), "partial")


def test_frames_must_all_be_described(export, refused):
    path = export.enhanced([(0, k) for k in range(4)], lambda *_: {}, NumberOfFrames=3)
    refused(lambda: read_scan(path), "describes another number")


def test_unknown_compression_is_refused_by_name(export, refused):
    def change(dataset):
        dataset.compress(uid.RLELossless)
        dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML

    edit(export.volume(), change)
    refused(lambda: read_volume(export.folder), "MPEG2", "uncompressed")


def test_two_scans_are_listed_and_series_picks_one(export, refused):
    for n, name in enumerate(["lung 0%", "lung 50%", "liver 0%", "liver 50%"]):
        export.volume(n, series=n + 1, SeriesDescription=name)
    refused(lambda: read_scan(export.folder), "lung", "liver", "--series")
    refused(lambda: read_scan(export.folder, series=["7"]), "no series 7")
    assert len(describe(export.folder).facts["scans"]) == 2
    assert phases(export.folder, series=["4"]) == [2, 3]
    assert phases(export.folder, series=["2", "1"]) == [1, 0]
    assert read_volume(export.folder, series="2").array.flat[0] == 200


def test_echoes_are_not_phases(export, refused):
    for n in range(2):
        export.volume(n, EchoNumbers=n + 1, InstanceNumber=n)
    refused(lambda: read_scan(export.folder), "1.1", "1.2")


def test_what_is_no_scan_is_refused(export, refused, save_itk):
    refused(lambda: read_scan(export.structures({"empty": []})), "no DICOM image")
    refused(lambda: read_scan(export.image(export.pixels()[0])), "one slice")
    refused(lambda: read_scan(save_itk("a.mha", export.pixels(), export.grid), series=["1"]), "not DICOM")


def test_series_agrees_with_simpleitk(export, oblique_grid):
    export.volume(0, oblique_grid)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(export.folder)))
    assert read_scan(export.folder).grid.difference(Grid.from_sitk(image)) is None
