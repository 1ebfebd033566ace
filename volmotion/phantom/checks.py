"""Guards for the numbers that callers give the phantom."""

import numpy as np

from volmotion.errors import InputError


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < np.inf:
            raise InputError(f"{name} must be a positive number, not {value}.")


def require_between(low: float, high: float, **values: float) -> None:
    for name, value in values.items():
        if not low <= value <= high:
            raise InputError(f"{name} must be between {low:g} and {high:g}, not {value}.")


def require_whole(least: int, **values: int) -> None:
    for name, value in values.items():
        if not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
