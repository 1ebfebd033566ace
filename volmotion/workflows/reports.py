"""What all workflows share: progress bars, and reports as JSON."""

from collections.abc import Iterable
from typing import TypeVar

from pydantic import TypeAdapter
from tqdm import tqdm

Item = TypeVar("Item")


def to_json(report: object) -> str:
    """A frozen dataclass as JSON."""
    return TypeAdapter(type(report)).dump_json(report, indent=2).decode() + "\n"


def with_progress(
    items: Iterable[Item], label: str, *, unit: str, show: bool, total: int | None = None
) -> Iterable[Item]:
    """The bar goes to stderr, and only if that is a terminal."""
    return tqdm(items, desc=label, unit=unit, total=total, disable=None if show else True, leave=False)
