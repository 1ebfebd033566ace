import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import volmotion as vm


@pytest.fixture(scope="module")
def scan(phantom):
    return phantom.scan(8, phantom.grid((40, 48, 64)))


@pytest.fixture(scope="module")
def model(scan):
    return vm.fit_subject_model(scan, reference=0)


@pytest.fixture(scope="module")
def fields(scan):
    return [vm.register(scan[0], phase) for phase in scan[1:]]


def with_slab(scan, phase, donor):
    array = scan[phase].array.copy()
    array[17:21] = scan[donor].array[17:21]
    return [*scan[:phase], vm.Volume(array, scan[0].grid), *scan[phase + 1 :]]


def apart_mm(one, other, points):
    return np.linalg.norm(one.move_points(points) - other.move_points(points), axis=1).mean()


def test_a_sound_scan_passes_every_check(model):
    quality = model.quality
    assert not quality.problems
    for phase in quality.phases[1:]:
        assert phase.similarity_before < phase.similarity_after > 0.85
        assert 0 < phase.least_jacobian < phase.jacobian_range[0] < 1 < phase.jacobian_range[1]
        assert 0 < phase.left_out_error_mm < 2
    assert 0.9 < quality.variance_shares[0] <= sum(quality.variance_shares) <= 1
    assert 0 < quality.inverse_consistency_mm[0] < quality.inverse_consistency_mm[1] < 6


@pytest.mark.parametrize("fault", ["slab", "noise", "shift"])
def test_a_faulty_phase_is_named_and_does_not_bend_the_modes(phantom, scan, model, liver_points, fault):
    grid = scan[0].grid
    spoiled = {
        "slab": lambda: with_slab(scan, 3, 0)[3],
        "noise": lambda: vm.Volume(np.random.default_rng(0).random(grid.shape), grid),
        "shift": lambda: phantom.volume(replace(phantom.phase_poses(8)[3], shift_mm=(6, 0, 0)), grid),
    }[fault]()
    with pytest.warns(vm.QualityWarning, match="phase 3 .* left out"):
        other = vm.fit_subject_model([*scan[:3], spoiled, *scan[4:]], reference=0)
    assert list(other.quality.problems) == [3]
    assert apart_mm(other.at_phase(4), model.at_phase(4), liver_points) < 0.6


def test_a_faulty_reference_is_named_and_gives_way_unless_it_was_chosen(scan):
    spoiled = with_slab(scan, 0, 4)
    with pytest.warns(vm.QualityWarning, match="phase 0 .* It is the reference"):
        vm.fit_subject_model(spoiled, reference=0)
    with pytest.warns(vm.QualityWarning, match="phase 0 .* left out"):
        assert vm.fit_subject_model(spoiled).reference_phase in (1, 7)


def test_a_scan_whose_only_other_phase_fails_is_refused(scan):
    noise = vm.Volume(np.random.default_rng(0).random(scan[0].grid.shape), scan[0].grid)
    with pytest.raises(vm.InputError, match="phase 1 failed to register"):
        vm.fit_subject_model([scan[0], noise], reference=0)


def test_users_fields_give_the_same_model_whichever_way_they_run(scan, model, fields, liver_points):
    opposite = [vm.Deformation.from_vectors(field.itk_field(), scan[0].grid) for field in fields]
    for volumes, given, reference in [(scan, fields, 0), (scan, opposite, 0), (scan[:1], fields, None)]:
        other = vm.fit_subject_model(volumes, fields=given, reference=reference)
        assert (other.quality.engine, other.n_phases) == ("given", 8)
        assert apart_mm(other.at_phase(4), model.at_phase(4), liver_points) < 0.3


def test_fields_that_do_not_suit_the_scan_are_refused(scan, fields):
    small = vm.Deformation.from_vectors(np.ones((4, 4, 4, 3)), vm.Grid((4, 4, 4), np.eye(4)))
    for options, message in [
        ({"fields": fields[:3], "reference": 0}, "3 fields for 8 phases"),
        ({"fields": fields}, "Say which phase"),
        ({"fields": [small] * 7, "reference": 0}, "phase 1 does not cover"),
    ]:
        with pytest.raises(vm.InputError, match=message):
            vm.fit_subject_model(scan, **options)


def test_the_thread_count_does_not_change_the_model(scan, tmp_path):
    for n, phase in enumerate(scan[::2]):
        vm.write_volume(phase, tmp_path / f"{n}.nii")
    for count in "13":
        threads = {f"{name}_NUM_THREADS": count for name in ("NUMBA", "OMP", "OPENBLAS")}
        command = [sys.executable, "-m", "volmotion", "fit", tmp_path, "--out", tmp_path / f"{count}.vmm"]
        subprocess.run(command, env=os.environ | threads, check=True, capture_output=True)
    one, other = (vm.load_model(tmp_path / f"{count}.vmm").at_depth(1).field().vectors_mm for count in "13")
    assert np.abs(one - other).max() < 0.01


def test_real_scans_are_not_flagged(data_dir):
    model = vm.fit_subject_model(vm.read_scan(data_dir / "liver-4dmri" / "subject18" / "volumes"))
    assert (model.reference_phase, model.quality.problems) == (0, {})


def test_a_field_in_the_wrong_place_is_named(scan, fields):
    with pytest.warns(vm.QualityWarning, match="from what its image shows|failed to register"):
        model = vm.fit_subject_model(scan, fields=[*fields[:3], fields[1], *fields[4:]], reference=0)
    assert list(model.quality.problems) == [4]


def test_a_mask_must_hold_the_structures_and_leaves_the_rest_in_doubt(phantom, scan):
    masks = phantom.masks(grid=scan[0].grid)
    with pytest.raises(vm.InputError, match="'spine' lies outside the mask"):
        vm.fit_subject_model(scan, mask=masks["liver"], structures={"spine": masks["spine"]})
    with pytest.raises(vm.InputError, match="Mask the whole organ"):
        vm.register(scan[0], scan[4], mask=masks["tumour"])
    state = vm.fit_subject_model(scan[::4], mask=masks["liver"], reference=0).at_depth(1)
    spine = masks["spine"].sample_points(100)
    assert (np.linalg.norm(state.move_points(spine) - spine, axis=1) < state.uncertainty_mm(spine)).all()
