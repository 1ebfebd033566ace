import shutil

import numpy as np

import volmotion as vm


def test_a_model_exports_its_mid_position_envelopes_and_states(chain, figures, fails, tmp_path):
    report = figures("export", chain.model, "--out", tmp_path / "out", "--phase", 1.5, "--depth", 1)
    model = vm.load_model(chain.model)
    assert report["envelopes_ml"]["tumour"] > 1.3 * model.structures["tumour"].volume_ml
    for tag, state in [("mid_position", model.mid_position()), ("depth_1", model.at_depth(1))]:
        written = vm.read_volume(tmp_path / "out" / f"volume_{tag}.nii.gz")
        np.testing.assert_array_equal(written.array, state.volume().array)
    fails(["export", chain.model, "--out", tmp_path / "x", "--time", 3], "has no times")
    fails(["export", chain.run, "--out", tmp_path / "x", "--depth", 1], "are for a model")


def test_fields_from_register_fit_the_same_model_within_a_mask(chain, figures, tmp_path):
    phases, mask = sorted((chain.data / "scan").iterdir()), chain.data / "structures" / "body.nii.gz"
    for n, phase in enumerate(phases[1:]):
        figures("register", phases[0], phase, "--out", tmp_path / "fields" / f"{n}.nii", "--mask", mask)
    options = ["--fields", tmp_path / "fields", "--mask", mask, "--structures", chain.masks[0]]
    report = figures("fit", phases[0], "--out", tmp_path / "m.vmm", *options)
    expected = chain.reports["fit"]["structures"]["tumour"]
    np.testing.assert_allclose(report["structures"]["tumour"], expected, atol=0.5)


def test_fit_names_the_file_of_a_failed_phase(chain, text, tmp_path):
    scan = shutil.copytree(chain.data / "scan", tmp_path / "scan")
    grid = vm.read_scan(scan).grid
    vm.write_volume(vm.Volume(np.random.default_rng(0).random(grid.shape), grid), scan / "phase_04.nii.gz")
    said = text("fit", scan, "--out", tmp_path / "m.vmm")
    assert "WARNING: Phase 4 (phase_04.nii.gz) failed to register" in said
    assert b"phase_04" not in (tmp_path / "m.vmm").read_bytes()
