import numpy as np

import volmotion as vm


def test_the_truth_gives_stages_and_overlap(chain):
    report = chain.reports["evaluate"]
    assert all(0 < mm < 1.5 for mm in report["stages"]["overall"].values())
    tumour = report["structures"]["tumour"]
    assert tumour["no_motion_model"]["dice"] < tumour["ahead"]["dice"] > 0.8


def test_with_no_truth_the_later_and_held_out_frames_rank_the_methods_as_the_truth_does(chain, figures, text):
    cine = chain.data / "cine"
    report = figures(
        "evaluate", chain.run, "--cine", cine, "--hold-out", cine / "coronal.nii.gz", "--start", 14
    )
    assert report["tre"] is None
    for scores in (report["frames"], report["held_out"]):
        assert (
            scores["ahead"]["miss_mm"]
            < scores["no_forecast"]["miss_mm"]
            < scores["no_motion_model"]["miss_mm"]
        )
    assert "From the later estimate" in text("evaluate", chain.run, "--each")


def test_options_that_need_others_say_so(chain, fails):
    plane = chain.data / "cine" / "coronal.nii.gz"
    fails(["evaluate", chain.run, "--hold-out", plane], "--cine")
    fails(["evaluate", chain.run, "--hold-out", plane, "--cine", plane, "--start", 18], "only cine")
    fails(["evaluate", chain.run, "--phase-landmarks", chain.data / "landmarks.csv"], "--truth")


def test_daily_reports_the_days_shift(chain, phantom, figures, text, tmp_path):
    vm.write_volume(
        phantom.volume(vm.Pose(shift_mm=(4, 0, -6)), phantom.grid((48, 64, 80))), tmp_path / "day.nii"
    )
    report = figures("daily", chain.model, tmp_path / "day.nii", "--out", tmp_path / "day.vmm")
    np.testing.assert_allclose(report["shifts_mm"]["liver"], (4, 0, -6), atol=0.7)
    assert abs(report["depth"]) < 0.1
    assert vm.load_model(tmp_path / "day.vmm").structures["liver"].volume_ml > 500
