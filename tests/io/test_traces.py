import numpy as np
import pytest

from volmotion import TraceFormat, read_trace
from volmotion.io import traces

TIMES_S = np.arange(40) / 4
DEPTHS_MM = np.round(5 * np.sin(TIMES_S), 2)


def rows(pattern, time_scale=1, depth_scale=1):
    pairs = zip(TIMES_S * time_scale, DEPTHS_MM * depth_scale, strict=True)
    return "".join(pattern.format(t=f"{t:g}", d=f"{d:g}", n=n) + "\n" for n, (t, d) in enumerate(pairs))


@pytest.fixture
def read(tmp_path):
    def run(text, **layout):
        (tmp_path / "trace.csv").write_text(text, encoding="utf-8")
        return read_trace(tmp_path / "trace.csv", TraceFormat(**layout))

    return run


VXP = "[Header]\nPatient_ID=Doe\nData_layout=amplitude,phase,timestamp,validflag,ttlin,mark,ttlout\n"


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("time_s,SI_mm\n" + rows("{t},{d}"), {}),
        ("Session 3\n\nFrame;Time (ms);SI [cm]\n;;\n" + rows("{n};{t};{d}", 1000, 0.1).replace(".", ","), {}),
        (rows("  {t}   {d}"), {}),
        ("# time_s SI_cm\n" + rows("{t} {d}", 1, 0.1), {}),
        ("Time (us) SI (cm)\n" + rows("{t} {d}", 1e6, 0.1), {}),
        ("time,SI\nms,cm\n" + rows("{t},{d}", 1000, 0.1), {}),
        ("Unnamed: 0,time_s,SI\n" + rows("{n},{t},{d}"), {"sample_rate_hz": 4}),
        ("time_s,SI_mm,quality\n" + rows("{t},{d} mm,0.{n}"), {}),
        (rows("{d}, {t}", 1000), {}),
        ("t\tnote\tSI\n" + rows("{t}\tfine\t{d}"), {}),
        ("a,b,c\n" + rows("{n},{t},{d}", 1, 0.001), {"time": "B", "columns": ["3"], "unit": "m"}),
        (rows("{d}"), {"sample_rate_hz": 4}),
        (rows("{d},0.1,{t},0,1,0,0", 1000, 0.1), {}),
        (VXP + "Scale_factor=10.0\n[Data]\n" + rows("{d},0.1,{t},0,1,,0", 1000, 0.1), {}),
        (VXP + "[Data]\n" + rows("{d},0.1,{t},0,1,Z,0", 1000), {"unit": "mm"}),
    ],
)
def test_each_layout_gives_the_same_trace(read, text, layout):
    trace = read(text, **layout).trace
    np.testing.assert_allclose(trace.times_s, TIMES_S)
    np.testing.assert_allclose(trace.values, DEPTHS_MM[:, None])


def test_glitched_times_and_invalid_rows_are_left_out_and_counted(read):
    text = rows("{d},0.1,{t},0,1,0,0", 1000).replace(",2000,", ",4,").replace(",3000,0", ",3000,-2")
    recording = read(text)
    np.testing.assert_allclose(recording.trace.times_s, np.delete(TIMES_S, [8, 12]))
    assert [note[-12:] for note in recording.notes[1:]] == ["left out: 1."] * 2


@pytest.mark.parametrize(
    ("text", "layout", "words"),
    [
        ("", {}, "fewer than 3 rows"),
        ("t,x,y\n0,NaN,NaN\n" + rows("1{t},{d},{d}"), {}, "Line 2 has 'NaN'"),
        ("SI_mm\n" + "1,25\n3,5\n" * 9, {"sample_rate_hz": 4}, "may mark decimals"),
        ("the time the depth\n" + rows("{t} {d}"), {}, "more words"),
        ("t,x_mm\n" + rows("{t},{d}"), {"unit": "cm"}, "another unit"),
        ("t,x_mm,y\n" + rows("{t},{d},{d}"), {"columns": (2, 3)}, "Only some"),
        (rows("{d}"), {}, "No column could be the time"),
        (rows("{n},{t},{d}"), {}, "Several columns"),
        (rows("{n},{d}"), {}, "no clear unit"),
        ("time\n" + rows("{t}"), {}, "no column of values"),
        ("t,x\n" + rows("{t},{d}") * 2, {}, "does not rise at line 42"),
        ("t,x\n" + rows("{t},{d}") + "10,\n", {}, "Line 42 has nothing"),
        ("t,x\n" + rows("{t},{d}") + "10,1,5\n", {}, "Line 42 has 3 cells"),
        ('t,x\n"' + rows("{t},{d}"), {}, "Close its quote"),
        ("t,x\n" + rows("{t},{d}"), {"columns": ["y"]}, "It has t, x"),
        (rows("{t},{d}"), {"unit": "inch"}, "no unit 'inch'"),
        (rows("{d}"), {"sample_rate_hz": 0}, "above 0 Hz"),
        (rows("{d},0.1,{t},-1,1,0,0", 1000), {}, "fewer than 3 valid"),
    ],
)
def test_what_is_unclear_is_refused(read, refused, text, layout, words):
    refused(lambda: read(text, **layout), "trace.csv", words)


def test_a_time_that_leaps_ahead_costs_only_its_own_row(read):
    trace = read("time_min,x\n" + rows("{t},{d}").replace("\n9,", "\n900,")).trace
    np.testing.assert_allclose(trace.times_s, 60 * np.delete(TIMES_S, 36))


def test_a_huge_file_is_refused(read, refused, monkeypatch):
    monkeypatch.setattr(traces, "MAX_BYTES", 100)
    refused(lambda: read(rows("{t},{d}")), "more than any trace")


def test_every_real_recording_loads_at_its_rate(data_dir):
    for name, rate_hz in {"markers": 10, "rpm": 30, "liver": 5, "cine-pca": 6}.items():
        paths = [path for path in (data_dir / "traces" / name).iterdir() if path.suffix in (".csv", ".txt")]
        assert paths
        for path in paths:
            assert 1 / np.median(np.diff(read_trace(path).trace.times_s)) == pytest.approx(rate_hz, rel=0.2)
    sine = read_trace(data_dir / "formats" / "vxp_and_old_fcsv" / "sine.vxp").trace
    assert (len(sine.times_s), sine.duration_s, np.ptp(sine.values)) == pytest.approx((10_241, 256, 20))
