"""The one exception for input that volmotion cannot use."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message is one line: the thing, what was found, and what to do."""


@contextmanager
def blame(source: object) -> Iterator[None]:
    """Put the name of a file in front of any `InputError` raised by code that knows of no files."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def import_extra(module: str, *, extra: str) -> ModuleType:
    """Import an optional library, or say which extra installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise InputError(
            f"This needs '{module}'. Install it from the volmotion folder with: pip install '.[{extra}]'"
        ) from None
