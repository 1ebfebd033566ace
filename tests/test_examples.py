import re
import runpy
from pathlib import Path


def test_the_example_forecasts_better_than_it_lags(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "follow_tumour.py"))
    late_mm, forecast_mm = map(float, re.findall(r"([\d.]+) mm", capsys.readouterr().out))
    assert forecast_mm < 0.7 * late_mm
