from html import escape

import pytest

import volmotion as vm
from volmotion.view.report import run_pages
from volmotion.view.report.page import Page


def run_page(run, truth=None):
    run_pages.add_run(page := Page(""), run, truth)
    return page.html()


def test_the_report_opens_in_a_browser_with_names_as_text(run, truth, odd_names, browse, tmp_path):
    vm.write_report(run.path, tmp_path / "a.html", truth=truth)
    elements, _ = browse(tmp_path / "a.html")
    assert all(f"<td>{escape(name)}</td>" in elements for name in odd_names)
    assert "<script" not in elements and elements.count("<img") == elements.count('src="data:image/png') == 7
    # The truth lies 1 mm above the estimate.
    assert "<td>Present</td><td>1.00</td>" in elements
    assert (
        "<h2>Gating</h2>" in elements and "The frame is blank." in elements and run.path.name not in elements
    )


def test_a_run_with_no_truth_says_what_its_errors_leave_out(run):
    text = run_page(run)
    assert "With no truth" in text and "<td>Forecast</td><td>0.00</td>" in text and "By stage" not in text


def test_a_long_run_keeps_its_stages_and_gating(run, truth, monkeypatch):
    monkeypatch.setattr(run_pages, "MAX_STEPS", 40)
    text = run_page(run, vm.read_tracks(truth))
    assert "30 frames spread" in text and "By stage" in text and "duty cycle" in text


def test_a_run_with_few_ok_steps_is_not_scored(model, writing):
    with writing(model) as (folder, add):
        add(8)
        text = run_page(vm.read_run(folder))
    assert "not finished" in text and "Too few" in text and "TRE" not in text


def test_what_cannot_be_reported_is_refused(model, truth, phantom_scan, tmp_path_factory, tmp_path):
    other = tmp_path_factory.mktemp("scan")
    for n in (0, 1):
        vm.write_volume(phantom_scan[n], other / f"{n}.mha")
    for words, name, options in (
        ("ends in .html", "a.pdf", {}),
        ("belong to a run", "a.html", {"truth": truth}),
        ("not the one that the model was fitted on", "a.html", {"scan": [other]}),
    ):
        with pytest.raises(vm.InputError, match=words):
            vm.write_report(model, tmp_path / name, **options)
    assert not any(tmp_path.iterdir())
