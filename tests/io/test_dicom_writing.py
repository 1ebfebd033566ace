import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from scipy.spatial.transform import Rotation

import volmotion as vm
from volmotion.io.dicom.template import find_template, item, save
from volmotion.io.dicom.writing import write_registration, write_series, write_structure_set

NAME = "Müller^Zoë"
DIRECTIONS = {
    "upright": np.eye(3),
    "flipped": np.diag([1.0, -1, 1]),
    "oblique": Rotation.from_euler("xyz", [12, -20, 30], degrees=True).as_matrix(),
}


def run(program, *words):
    if not shutil.which(program):
        pytest.skip(f"needs {program}, from Debian's plastimatch or dicom3tools")
    done = subprocess.run([program, *map(str, words)], capture_output=True, text=True, errors="replace")
    return done.stdout + done.stderr


def textured(grid, seed=0):
    """Waves in a blob that fades before the edges, where programs differ in what lies outside."""
    waves = np.sin(grid.points() @ np.random.default_rng(seed).normal(0, 0.15, (3, 4))).sum(axis=1)
    radii = np.linalg.norm(grid.to_index(grid.points()) / (grid.size - 1) * 2 - 1, axis=1)
    array = (1500 + 300 * waves) * np.clip(1 - (radii / 0.8) ** 2, 0, 1) ** 2
    return vm.Volume(np.rint(array).reshape(grid.shape), grid)


def ball(grid, radius_mm, offset_mm=(0.3, 0.2, 0.1)):
    distances = np.linalg.norm(grid.points() - grid.centre_mm - offset_mm, axis=1)
    return distances.reshape(grid.shape) < radius_mm


def scanner_series(volume, folder, modality="MR", **changes):
    """As a scanner would write it, in Latin-1."""
    grid = volume.grid
    dataset = item(
        SpecificCharacterSet="ISO_IR 100",
        SOPClassUID=uid.CTImageStorage if modality == "CT" else uid.MRImageStorage,
        Modality=modality,
        PatientName=NAME,
        PatientID="Å-17",
        PatientPosition="HFS",
        StudyInstanceUID=uid.generate_uid(),
        SeriesInstanceUID=uid.generate_uid(),
        FrameOfReferenceUID=uid.generate_uid(),
        ImageOrientationPatient=grid.direction.T[:2].ravel().round(8).tolist(),
        PixelSpacing=grid.spacing_mm[1::-1].round(8).tolist(),
    )
    dataset.set_pixel_data(volume.array[0].astype("<i2"), "MONOCHROME2", 16)
    dataset.update(item(**changes))
    folder.mkdir()
    for n, pixels in enumerate(volume.array):
        dataset.SOPInstanceUID, dataset.PixelData = uid.generate_uid(), pixels.astype("<i2").tobytes()
        dataset.ImagePositionPatient = grid.to_world([0, 0, n]).round(6).tolist()
        save(dataset, folder / f"{n}.dcm")
    return dataset


@pytest.fixture(scope="module", params=[("upright", "CT"), ("flipped", "CT"), ("oblique", "MR")], ids=str)
def case(request, tmp_path_factory):
    (layout, modality), root = request.param, tmp_path_factory.mktemp("written")
    grid = vm.Grid.from_axes(
        (20, 30, 36), spacing_mm=(1.2, 1.5, 2), origin_mm=(-40, 25, 110), direction=DIRECTIONS[layout]
    )
    reference, offsets = textured(grid), (grid.points() - grid.centre_mm).reshape(*grid.shape, 3)
    vectors = np.sin(offsets[..., [1, 2, 0]] / 15 + (0.3, 1, 2)) * (1.5, -2, 2.5)
    motion = vm.Deformation.from_vectors(vectors, grid).inverse()
    warped, scanned = motion.warp(reference), scanner_series(reference, root / "scan", modality)
    template = find_template(root / "scan", reference)
    masks = {"sphere": ball(grid, 5), "shell": ball(grid, 13) & ~ball(grid, 6), "Lunge ä": ball(grid, 10)}
    masks = {name: vm.Volume(array, grid) for name, array in masks.items()}
    write_series(warped, template, root / "series", "moved")
    write_registration(motion, template, root / "reg.dcm", "field", template.images)
    write_structure_set(masks, template, root / "rs.dcm", "structures", template.images)
    objects = [root / "series" / "0001.dcm", root / "reg.dcm", root / "rs.dcm"]
    return SimpleNamespace(**locals())


def written_field(case, folder, suffix):
    paths = folder / f"reference{suffix}", folder / f"field{suffix}"
    vm.write_volume(case.reference, paths[0])
    vm.write_field(case.motion, paths[1])
    return map(str, paths)


def assert_repeats(case, array, share=1e-3):
    assert np.abs(case.warped.array - case.reference.array).max() > 0.1 * case.warped.array.max()
    np.testing.assert_allclose(array, case.warped.array, atol=share * case.warped.array.max())


def itk_warp(image, field):
    return sitk.GetArrayFromImage(sitk.Resample(image, sitk.DisplacementFieldTransform(field)))


@pytest.mark.parametrize("suffix", [".nii.gz", ".mha", ".nrrd"])
class TestOthersRepeatOurWarp:
    def test_simpleitk(self, case, tmp_path, suffix):
        image, field = written_field(case, tmp_path, suffix)
        assert_repeats(case, itk_warp(sitk.ReadImage(image), sitk.ReadImage(field, sitk.sitkVectorFloat64)))

    @pytest.mark.filterwarnings("ignore")
    def test_ants(self, case, tmp_path, suffix):
        ants = pytest.importorskip("ants")
        image, field = written_field(case, tmp_path, suffix)
        image = ants.image_read(image)
        assert_repeats(case, ants.apply_transforms(image, image, [field]).numpy().T)

    def test_plastimatch(self, case, tmp_path, suffix):
        (image, field), out = written_field(case, tmp_path, suffix), tmp_path / "out.mha"
        run("plastimatch", "warp", "--input", image, "--xf", field, "--output-img", out, "--algorithm", "itk")
        assert_repeats(case, vm.read_volume(out).array)


def test_pydicomrt_reads_a_registration_that_repeats_our_warp(case):
    reg = pytest.importorskip("pydicomrt.reg")
    (found,) = reg.get_deformable_registrations(pydicom.dcmread(case.root / "reg.dcm"))
    stored = found["DeformableRegistrationGrid"]
    assert list(stored["ImageOrientationPatient"]) == [1, 0, 0, 0, 1, 0]
    field = sitk.GetImageFromArray(stored["VectorGridData"].astype(float), isVector=True)
    field.SetSpacing(list(stored["GridResolution"]))
    field.SetOrigin(list(map(float, stored["ImagePositionPatient"])))
    assert_repeats(case, itk_warp(case.reference.to_sitk(), field), share=2e-3)


def test_we_read_our_registration(case):
    points = case.masks["shell"].sample_points(50)
    moved = vm.read_field(case.root / "reg.dcm").inverse().move_points(points)
    np.testing.assert_allclose(moved, case.motion.inverse().move_points(points), atol=0.02)


def test_simpleitk_reads_our_series_where_the_volume_is(case):
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(case.root / "series")))
    placed = sitk.Resample(sitk.Cast(image, sitk.sitkFloat32), case.reference.to_sitk())
    np.testing.assert_allclose(sitk.GetArrayFromImage(placed), case.warped.array, atol=0.51)


@pytest.mark.parametrize("scale", [1e-3, 100])
def test_a_series_keeps_values_that_16_bits_cannot_hold(case, tmp_path, scale):
    write_series(vm.Volume(case.warped.array * scale, case.grid), case.template, tmp_path / "s", "scaled")
    peak = vm.read_volume(tmp_path / "s").array.max()
    assert peak == pytest.approx(case.warped.array.max() * scale, rel=1e-4)


def test_dciodvfy_finds_no_error(case):
    for path in case.objects:
        assert [line for line in run("dciodvfy", path).splitlines() if line.startswith("Error")] == []


def test_objects_belong_to_the_patient_study_and_frame_of_the_reference_series(case):
    for dataset in map(pydicom.dcmread, case.objects):
        assert (dataset.PatientName, dataset.PatientID) == (NAME, "Å-17")
        assert dataset.StudyInstanceUID == case.scanned.StudyInstanceUID
        assert dataset.FrameOfReferenceUID == case.scanned.FrameOfReferenceUID
        assert dataset.SeriesInstanceUID != case.scanned.SeriesInstanceUID


def test_contours_name_the_slice_that_they_lie_on(case):
    slices = {one.SOPInstanceUID: one for one in map(pydicom.dcmread, (case.root / "scan").iterdir())}
    for contour in pydicom.dcmread(case.root / "rs.dcm").ROIContourSequence[1].ContourSequence:
        origin = slices[contour.ContourImageSequence[0].ReferencedSOPInstanceUID].ImagePositionPatient
        heights = (np.reshape(contour.ContourData, (-1, 3)) - origin) @ case.grid.direction[:, 2]
        assert np.abs(heights).max() < 1e-3


def test_a_structure_set_reads_back_voxel_for_voxel(case):
    found = vm.read_structures(case.root / "rs.dcm", grid=case.grid)
    assert list(found) == list(case.masks)
    for name, mask in case.masks.items():
        np.testing.assert_array_equal(found[name].array, mask.array)


def test_plastimatch_keeps_the_volume_of_a_10_mm_sphere_and_of_a_shell(case, tmp_path):
    vm.write_volume(vm.read_volume(case.root / "scan"), fixed := tmp_path / "fixed.mha")
    options = ["--fixed", fixed, "--output-prefix", tmp_path / "masks"]
    run("plastimatch", "convert", "--input", case.root / "rs.dcm", *options)
    for name in ("sphere", "shell"):
        mask = vm.read_volume(tmp_path / "masks" / f"{name}.mha")
        assert mask.volume_ml == pytest.approx(case.masks[name].volume_ml, rel=0.02)
        np.testing.assert_allclose(mask.centroid_mm, case.masks[name].centroid_mm, atol=0.1)


def test_ragged_and_empty_structures_and_odd_names_survive(case, tmp_path):
    ragged = np.random.default_rng(0).random(case.grid.shape) < 0.6
    ragged[3:] = False
    masks = {"a\\b": ragged, "empty": ragged & False, "é" * 40 + "1": ragged, "é" * 40 + "2": ragged}
    masks = {name: vm.Volume(array, case.grid) for name, array in masks.items()}
    write_structure_set(masks, case.template, tmp_path / "rs.dcm", "odd", case.template.images)
    found = vm.read_structures(tmp_path / "rs.dcm", grid=case.grid)
    assert len(found) == 3
    np.testing.assert_array_equal(found["a_b"].array, ragged)


def test_another_patients_series_is_refused(case, tmp_path):
    scanner_series(textured(case.grid, seed=1), tmp_path / "other", PatientName="Other")
    with pytest.raises(vm.InputError, match="no DICOM image that is this model's reference"):
        find_template(tmp_path / "other", case.reference)


def test_the_same_image_under_two_identities_is_refused(case, tmp_path):
    for name in ("named", "anonymous"):
        scanner_series(case.reference, tmp_path / name, PatientID=name)
    with pytest.raises(vm.InputError, match="more than once"):
        find_template(tmp_path, case.reference)


def test_a_series_with_no_frame_of_reference_is_refused(case, tmp_path):
    scanner_series(case.reference, tmp_path / "scan", FrameOfReferenceUID=None)
    with pytest.raises(vm.InputError, match="no FrameOfReferenceUID"):
        find_template(tmp_path / "scan", case.reference)
