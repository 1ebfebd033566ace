import numpy as np
import pytest

from volmotion.errors import InputError
from volmotion.phantom import Breathing, Phantom, Pose

BREATHING = Breathing([0, 2, 4], [0, 1, 0])

BAD_INPUT = {
    "depth must be between": lambda _: Pose(depth=3.5),
    "flow must be between": lambda _: Pose(flow=np.nan),
    "chest must be between 0 and 1, not 2": lambda _: Pose(chest=2),
    "shift_mm must be three": lambda _: Pose(shift_mm=5),
    "rotation_deg must be three finite": lambda _: Pose(rotation_deg=(0, np.inf, 0)),
    "longer than 10 mm": lambda _: Pose(drift_mm=(8, 8, 0)),
    "seed must be a whole number, 0 or more, not -1": lambda _: Phantom(-1),
    "seed must be a whole number, 0 or more, not 1.5": lambda _: Breathing.simulate(1.5, 10),
    "duration_s must be a positive": lambda _: Breathing.simulate(0, 0),
    "one value for each": lambda _: Breathing.from_trace([0, 1, 2], [0, 1]),
    "trace holds NaN": lambda _: Breathing.from_trace([0, 1], [0, np.nan]),
    "Time must increase": lambda _: Breathing.from_trace([0, 2, 1], [0, 1, 0]),
    "trace is flat": lambda _: Breathing.from_trace([0, 1, 2], [5, 5, 5]),
    "not 40": lambda _: Breathing([0, 1], [0, 40]),
    "not -40": lambda _: Breathing([0, 1], [0, -40]),
    "chest must be between 0 and 1, not -1": lambda _: Breathing([0, 1], [0, 1], chest=-1),
    "has no 4.5 s": lambda _: BREATHING.pose(4.5),
    "three sizes": lambda p: p.grid((64, 64)),
    "ny must be a whole": lambda p: p.grid((8, 0, 8)),
    "no plane 'oblique'": lambda p: p.plane("oblique"),
    "thickness_mm must be a positive": lambda p: p.plane("axial", thickness_mm=-1),
    "n_phases must be a whole": lambda p: p.scan(0),
    "no contrast 't2'": lambda p: p.volume(contrast="t2"),
    "noise must be between": lambda p: p.volume(noise=-0.1),
    "shading must be between": lambda p: p.volume(shading=5),
    "repeat must be a whole": lambda p: p.volume(repeat=-1),
    "needs a grid of one slice": lambda p: p.frame(Pose(), p.grid(), 0),
    "finite number of seconds": lambda p: p.frame(Pose(), p.plane("axial"), np.nan),
    "at least one plane": lambda p: p.cine(BREATHING, [], duration_s=1),
    "one slice, not 128": lambda p: p.cine(BREATHING, [p.grid()], duration_s=1),
    "no contrast 'ct'": lambda p: p.cine(BREATHING, [p.plane("axial")], duration_s=1, contrast="ct"),
    "rate_hz must be a positive": lambda p: p.cine(BREATHING, [p.plane("axial")], duration_s=1, rate_hz=0),
    "too short for 9 s": lambda p: p.cine(BREATHING, [p.plane("axial")], duration_s=9),
    "Points must have shape": lambda p: p.move_points([1, 2, 3], Pose()),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_gets_a_one_line_error(phantom, message):
    with pytest.raises(InputError, match=message) as error:
        BAD_INPUT[message](phantom)
    assert "\n" not in str(error.value)
