import numpy as np
import pytest

from volmotion import InputError
from volmotion.io.atomic import distinct_names
from volmotion.workflows.selection import Selection

TIMES_S = np.arange(100) / 5
USABLE = (TIMES_S >= 5) & (TIMES_S != 10)


def test_by_default_ten_trusted_states_of_the_last_breath_are_chosen():
    steps = Selection().steps(TIMES_S, USABLE)
    assert (len(steps), steps[0], steps[-1]) == (10, 74, 99)


def test_a_range_keeps_its_untrusted_steps_for_the_index_unless_thinned():
    assert Selection(start_s=9.8, stop_s=10.2).steps(TIMES_S, USABLE) == [49, 50, 51]
    assert Selection(start_s=9.8, stop_s=10.2, count=3).steps(TIMES_S, USABLE) == [49, 51]
    assert Selection(count=2).steps(TIMES_S, USABLE) == [25, 99]


def test_of_simultaneous_frames_the_last_step_is_chosen():
    assert Selection(times_s=(0.01, 0.19)).steps(np.array([0, 0, 0.2, 0.2]), np.ones(4, bool)) == [1, 3]


@pytest.mark.parametrize(
    ("options", "usable", "words"),
    [
        ({"times_s": (10.0,)}, USABLE, "10.00 s is not ok"),
        ({"times_s": (30.0,)}, USABLE, "No state is near"),
        ({"times_s": (np.nan,)}, USABLE, "No state is near"),
        ({"stop_s": 4.0}, USABLE, "between 5.00 and 19.80"),
        ({"times_s": (6.0,), "count": 1}, USABLE, "either"),
        ({"count": 0}, USABLE, "1 or more"),
        ({}, np.zeros(100, bool), "No step is ok"),
    ],
)
def test_a_choice_that_gives_no_good_state_is_refused(options, usable, words):
    with pytest.raises(InputError, match=words):
        Selection(**options).steps(TIMES_S, usable)


def test_structures_never_share_a_file_name():
    assert list(distinct_names(["../x", "x", "X", "<x>"]).values()) == ["x", "x-2", "X-3", "x-4"]
