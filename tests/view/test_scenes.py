from dataclasses import replace

import numpy as np
import pytest
import pyvista as pv

import volmotion as vm
from volmotion.io.cine import read_cine
from volmotion.view.labels import UNTRUSTED_COLOUR
from volmotion.view.parts import MovingSurface, Sheet
from volmotion.view.pictures import body_outline, volume_change


@pytest.fixture(scope="module")
def scene(graphics, run, truth, phantom, tmp_path_factory):
    path, plane = tmp_path_factory.mktemp("cine") / "cine.mha", phantom.plane("sagittal")
    pixels = np.random.default_rng(0).random((2, *plane.shape), np.float32)
    vm.write_cine([vm.Frame(pixels[n], plane, run.time_s(10 + 30 * n)) for n in (0, 1)], path)
    plotter = vm.plot(run, cine=read_cine(path), truth=vm.read_tracks(truth), off_screen=True)
    plotter.screenshot()
    yield plotter.scene
    plotter.close()


def n_orange(scene):
    scene.plotter.render()
    red, green, blue = scene.plotter.screenshot()[150:550, 200:650].astype(int).T
    return ((red > 150) & (green < 0.55 * red) & (blue < 0.2 * red)).sum()


def test_a_surface_sits_where_its_mask_is_on_an_oblique_grid(phantom_model, oblique_grid):
    centre_mm = phantom_model.structures["tumour"].centroid_mm
    grid = vm.Grid.around(centre_mm + 7, oblique_grid.affine[:3, :3], oblique_grid.shape)
    mask = vm.Volume((np.linalg.norm(grid.points() - centre_mm, axis=1) < 15).reshape(grid.shape), grid)
    for mesh in (vm.surface(mask), MovingSurface(phantom_model, mask).mesh):
        np.testing.assert_allclose(np.linalg.norm(mesh.points - centre_mm, axis=1), 15, atol=1.2)
        np.testing.assert_allclose(mesh.center, centre_mm, atol=0.6)


def test_a_sheet_covers_its_pixels_on_an_oblique_grid(oblique_grid):
    grid = oblique_grid.window(start=(0, 0, 4), step=1, size=(52, 44, 1))
    corners = [[-0.5, -0.5, 0], [51.5, -0.5, 0], [51.5, 43.5, 0], [-0.5, 43.5, 0]]
    np.testing.assert_allclose(grid.to_index(Sheet(grid).mesh.points), corners, atol=1e-4)


def test_a_field_in_pyvista_carries_its_nodes_to_the_target(phantom_model):
    state = phantom_model.at_depth(1)
    image = state.field().to_pyvista()
    inside = phantom_model.reference.grid.contains(image.points)
    points_mm, moved_mm = image.points[inside], image["displacement_mm"][inside]
    np.testing.assert_allclose(points_mm + moved_mm, state.move_points(points_mm), atol=0.01)
    assert image["magnitude_mm"].max() > 5


def test_a_stretch_by_a_tenth_has_a_jacobian_of_1_1(phantom_model):
    modes_mm = np.zeros_like(phantom_model.modes_mm)
    modes_mm[0, ..., 2] = 0.1 * phantom_model.nodes.points()[:, 2].reshape(phantom_model.nodes.shape)
    state = replace(phantom_model, modes_mm=modes_mm).state(np.ones(1))
    np.testing.assert_allclose(volume_change(state), 1.1, atol=1e-4)


def test_the_outline_holds_the_lungs_and_not_the_air(phantom, phantom_model):
    outline = body_outline(phantom_model.reference)
    inside = outline.array > 0.5
    assert inside[phantom.masks(grid=outline.grid)["lungs"].array].all() and not inside[:, 0, 0].any()


def test_stepping_moves_the_target_and_keeps_the_actors(scene, run):
    def actors():
        return [list(renderer.GetViewProps()) for renderer in scene.plotter.render_window.GetRenderers()]

    before, mesh = actors(), scene.surfaces["tumour"].mesh
    for n in (10, 40, 48):
        scene.go_to(n)
        scene.plotter.render()
        now_mm, ahead_mm = (state.mask("tumour").centroid_mm for state in (run[n].now, run[n].ahead))
        np.testing.assert_allclose([mesh.center, scene.close_up.ghost.center], [now_mm, ahead_mm], atol=1.5)
        assert scene.controls.slider.GetValue() == pytest.approx(n / 59)
    assert actors() == before


@pytest.mark.parametrize("step", [2, 22])
def test_a_position_that_is_not_ok_does_not_look_trusted(scene, step):
    scene.go_to(30)
    assert n_orange(scene) > 200
    scene.go_to(step)
    assert n_orange(scene) == 0 and "blank" in scene.close_up.lines[2].text
    assert all(actor.prop.color == pv.Color(UNTRUSTED_COLOUR) for actor, _ in scene.coloured)
    assert not any(
        a.GetVisibility() for name in ("forecast", "trail", "landmarks") for a in scene.actors[name]
    )


def test_no_frame_is_shown_before_it_was_taken(scene):
    for step, shown in ((9, False), (10, True)):
        scene.go_to(step)
        assert scene.actors["cine"][0].GetVisibility() == shown


def test_the_chart_and_the_caption_are_on_the_clock_of_the_run(scene):
    scene.go_to(30)
    assert scene.caption.text.startswith("1800000106.0 s")
    assert scene.chart.chart.x_label == "time, s, after 1800000000" and scene.chart.chart.x_range[0] == 100


def test_names_stay_text_in_the_scene(scene, odd_names):
    for name in odd_names:
        (note,) = (note for note in scene.notes if note.text == name)
        note.actor.GetSize(scene.plotter.renderer, size := [0.0, 0.0])
        assert 4 * len(name) < size[0] < 11 * len(name)


def test_a_scene_follows_a_run_that_is_being_written(graphics, phantom_model, writing):
    with writing(replace(phantom_model, structures={})) as (folder, add):
        add(1)
        scene = vm.plot(folder, off_screen=True).scene
        assert not scene.catch_up()
        add(9)
        assert scene.catch_up() and scene.step == 9
        scene.go_to(3)
        add(2)
        scene.catch_up()
        assert (scene.step, scene.n_steps, scene.controls.slider.GetValue()) == (3, 12, pytest.approx(3 / 11))
    assert not scene.catch_up() and scene.run.finished
    scene.plotter.close()


def test_each_layer_of_a_model_changes_the_picture(graphics, model):
    plotter = vm.plot(model, shown=["slices"], off_screen=True, controls=False)
    plotter.window_size = [400, 250]
    plain = plotter.screenshot()
    for layer in set(plotter.scene.layers) - {"slices"}:
        plotter.scene.set_shown(layer, True)
        plotter.render()
        assert (plotter.screenshot() != plain).any(), layer
        plotter.scene.set_shown(layer, False)
    plotter.close()


def test_a_model_of_one_slice_is_seen_face_on(graphics, phantom_scan):
    grid = phantom_scan[0].grid
    cut = grid.window(start=(24, 0, 0), step=1, size=(1, *grid.size[1:]))
    plotter = vm.plot(vm.fit_subject_model([volume.within(cut) for volume in phantom_scan]), off_screen=True)
    assert abs(plotter.camera.direction[0]) == pytest.approx(1)
    assert (plotter.screenshot().max(axis=-1) > 60).mean() > 0.1
    plotter.close()


def test_what_cannot_be_shown_is_refused(scene, model, truth, writing):
    with writing(model) as (empty, _):
        pass
    for words, attempt in {
        "no step 60": lambda: scene.go_to(60),
        "no layer 'envelope'": lambda: scene.set_shown("envelope", True),
        "no layer 'trail'": lambda: vm.plot(model, shown=["trail"]),
        "belong to a run": lambda: vm.plot(model, truth=vm.read_tracks(truth)),
        "no steps yet": lambda: vm.plot(empty),
        "no anatomy of its own": lambda: vm.plot(object.__new__(vm.NeuralPopulation)),
    }.items():
        with pytest.raises(vm.InputError, match=words):
            attempt()
