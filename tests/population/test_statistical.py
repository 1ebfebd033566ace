from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import volmotion as vm
from volmotion.geometry.lattice import turned_to
from volmotion.registration.alignment import Anatomy, align

INHALE = vm.Pose(depth=1.0)


@pytest.fixture(scope="module")
def cohort():
    phantoms = [vm.Phantom(seed) for seed in (11, 12, 13)]
    return [vm.fit_subject_model(p.scan(3, p.grid((48, 48, 64))), reference=0) for p in phantoms]


@pytest.fixture(scope="module")
def population(cohort):
    return vm.fit_population_model(cohort)


def estimate_error_mm(model, phantom, points_mm):
    frames = [phantom.frame(INHALE, phantom.plane(name), 0) for name in ("sagittal", "coronal")]
    state = vm.estimate_motion(model, frames)
    errors = np.linalg.norm(state.move_points(points_mm) - phantom.move_points(points_mm, INHALE), axis=1)
    assert state.status == "ok" and np.mean(errors < state.uncertainty_mm(points_mm)) > 0.85
    return errors.mean()


def moved(volume, change):
    return vm.Volume(volume.array, vm.Grid(volume.grid.shape, change @ volume.grid.affine))


def test_three_people_teach_the_breath_of_a_fourth(population, phantom, phantom_scan, liver_points):
    assert np.linalg.norm(phantom.move_points(liver_points, INHALE) - liver_points, axis=1).mean() > 10
    assert estimate_error_mm(population.personalize(phantom_scan[0]), phantom, liver_points) < 1.8
    assert all(0 < s.left_out_error_mm < 0.5 * s.breath_mm for s in population.subjects)


def test_an_inhale_gives_the_patients_own_depth(population, phantom, phantom_scan, liver_points):
    model = population.personalize(phantom_scan[0], inhale=phantom_scan[2])
    true_mm = phantom.move_points(liver_points, phantom.phase_poses(4)[2])
    assert np.linalg.norm(model.at_depth(1).move_points(liver_points) - true_mm, axis=1).mean() < 1.5
    assert model.n_modes > 1


@pytest.mark.parametrize("organ", ["liver", "lungs"])
def test_the_default_is_placed_by_a_contour_in_another_contrast(phantom, liver_points, organ):
    grid = phantom.grid((48, 64, 80))
    masks = phantom.masks(grid=grid)
    volume = phantom.volume(grid=grid, contrast="bssfp")
    model = vm.default_population().personalize(volume, structures={organ: masks[organ]})
    assert model.quality.simulated and estimate_error_mm(model, phantom, liver_points) < 1.8
    spine, inhale = masks["spine"].sample_points(200), model.at_depth(1)
    travel = [np.linalg.norm(inhale.move_points(p) - p, axis=1).mean() for p in (spine, liver_points)]
    assert travel[0] < 0.2 * travel[1]


def test_vectors_turn_with_a_patient_who_lies_askew_far_away(population, phantom_scan, liver_points):
    change = np.eye(4)
    change[:3, :3], change[:3, 3] = Rotation.from_euler("y", 12, degrees=True).as_matrix(), (300, -200, 900)
    askew = turned_to(moved(phantom_scan[0], change), np.eye(3)[:, [2, 0, 1]] * [1, -1, -1])
    there = liver_points @ change[:3, :3].T + change[:3, 3]
    plain = population.personalize(phantom_scan[0]).at_depth(1).move_points(liver_points) - liver_points
    turned = population.personalize(askew).at_depth(1).move_points(there) - there
    assert np.linalg.norm((turned @ change[:3, :3] - plain).mean(axis=0)) < 0.12 * np.linalg.norm(
        plain.mean(axis=0)
    )


@pytest.mark.parametrize("method", ["native", "ants"])
def test_alignment_lays_one_liver_on_another(phantom, phantom_scan, method):
    other = vm.Phantom(11)
    grid = other.grid((48, 48, 64)).window(start=(0, 0, 0), step=1, size=(34, 48, 32))
    found = align(Anatomy(other.volume(grid=grid), {}), Anatomy(phantom_scan[0], {}), method=method)
    liver, truth = phantom.masks(grid=phantom_scan[0].grid)["liver"], other.masks(grid=grid)["liver"].array
    carried = found.carry(liver.array, liver.grid, grid) > 0.5
    assert 2 * (carried & truth).sum() / (carried.sum() + truth.sum()) > 0.85


def noise_like(volume):
    return vm.Volume(np.random.default_rng(0).random(volume.grid.shape), volume.grid)


@pytest.mark.parametrize("fault", ["noise", "upside down"])
def test_a_subject_who_does_not_align_is_named_and_left_out(cohort, population, fault):
    flip = np.diag([1.0, 1, -1, 1])
    bad = replace(cohort[0], reference=noise_like(cohort[0].reference))
    if fault == "upside down":
        nodes = vm.Grid(bad.nodes.shape, flip @ bad.nodes.affine)
        modes_mm = bad.modes_mm * np.float32([1, 1, -1])
        bad = replace(bad, reference=moved(cohort[0].reference, flip), nodes=nodes, modes_mm=modes_mm)
    with pytest.warns(vm.QualityWarning, match="odd one"):
        found = vm.fit_population_model([bad, *cohort], names=["odd one", "a", "b", "c"])
    assert [bool(subject.problem) for subject in found.subjects] == [True, False, False, False]
    with pytest.raises(vm.InputError, match="does not align"):
        population.personalize(bad.reference)
    with pytest.raises(vm.InputError, match="Fewer than 2"):
        vm.fit_population_model([bad, cohort[1]])


def test_guards(cohort, population, phantom_scan):
    slab = phantom_scan[0].within(phantom_scan[0].grid.window(start=(0, 0, 20), step=1, size=(80, 64, 3)))
    for call, cause in [
        (lambda: vm.fit_population_model(cohort[:1]), "at least 2"),
        (lambda: vm.fit_population_model(cohort, alignment="x"), "no alignment"),
        (lambda: vm.default_population().personalize(phantom_scan[0]), "contour"),
        (lambda: population.personalize(slab), "48 mm"),
    ]:
        with pytest.raises(vm.InputError, match=cause):
            call()
