import numpy as np
import pytest
from scipy.signal import find_peaks

from volmotion.phantom import Breathing


@pytest.mark.parametrize("seed", range(4))
def test_free_breathing_is_irregular_and_dwells_at_exhale(seed):
    breathing = Breathing.simulate(seed, 300)
    peaks, _ = find_peaks(breathing.depths, prominence=0.3)
    periods_s, depths = np.diff(breathing.times_s[peaks]), breathing.depths[peaks]
    assert 3 < periods_s.mean() < 5.8 and 0.05 < periods_s.std() / periods_s.mean() < 0.3
    assert 0.75 < np.median(depths) < 1.25 and 0.08 < depths.std() < 0.4
    assert np.median(breathing.depths) < breathing.depths.mean()
    assert np.abs(np.diff(breathing.depths)).max() < 0.1


def test_a_longer_run_starts_with_the_shorter_one():
    short, long, other = Breathing.simulate(1, 20), Breathing.simulate(1, 90), Breathing.simulate(2, 20)
    assert short.pose(19.3) == long.pose(19.3) != other.pose(19.3)


def test_trace_in_any_unit_and_clock_is_scaled_to_a_typical_breath():
    times_s = np.arange(0, 60, 0.1)
    values = 500 - 40 * np.cos(2 * np.pi * times_s / 4)
    values[(times_s > 28) & (times_s < 32)] += np.hanning(39) * 80
    breathing = Breathing.from_trace(1.8e9 + times_s, values)
    poses = [breathing.pose(1.8e9 + time_s) for time_s in (4, 5, 6, 7, 30)]
    assert [pose.depth for pose in poses] == pytest.approx([0, 0.5, 1, 0.5, 2], abs=0.03)
    assert [pose.flow for pose in poses] == pytest.approx([0, 1, 0, -1, 0], abs=0.03)


def test_a_held_breath_has_no_flow():
    pose = Breathing([0, 2, 20, 22], [0, 1.5, 1.5, 0]).pose(10)
    assert (pose.depth, pose.flow) == (1.5, 0)
