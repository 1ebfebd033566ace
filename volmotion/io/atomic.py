"""Results that appear whole or not at all."""

import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path

from volmotion.errors import InputError

# File systems allow 255 bytes a name; this leaves room for a prefix, a counter and suffixes.
MAX_NAME_BYTES = 100
WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def safe_name(text: str) -> str:
    """Users' text as part of a file name, on any system. Different texts may give the same name."""
    name = re.sub(r"[^\w.+-]+", "_", text).encode()[:MAX_NAME_BYTES].decode(errors="ignore")
    name = name.lstrip("._-").rstrip("._") or "unnamed"
    return f"_{name}" if WINDOWS_DEVICE.match(name) else name


def distinct_names(texts: Iterable[str]) -> dict[str, str]:
    """A safe name for each text. No two are equal, even on systems that ignore case."""
    names: dict[str, str] = {}
    for text in texts:
        taken, stem = {name.casefold() for name in names.values()}, safe_name(text)
        candidates = chain([stem], (f"{stem}-{number}" for number in count(2)))
        names[text] = next(name for name in candidates if name.casefold() not in taken)
    return names


def require_apart(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output that would replace something that the job reads."""
    for path in inputs:
        if path is not None and path.exists() and path.resolve().is_relative_to(output.resolve()):
            raise InputError(f"Writing {output} would replace the input {path}. Choose another name.")


@contextmanager
def new_file(path: str | Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` if the block succeeds."""
    path = Path(path)
    _check_file(path, overwrite)
    with _staging(path) as (temporary, target):
        yield temporary
        # Long jobs give another program time to take the name.
        _check_file(path, overwrite)
        temporary.replace(target)


@contextmanager
def new_folder(path: str | Path, *, overwrite: bool = False, marker: str | None = None) -> Iterator[Path]:
    """Yield a folder to fill, which becomes `path` if the block succeeds.

    A folder with files in it is replaced only if one of them is `marker`, which shows it to be our result.
    """
    path = Path(path)
    _check_folder(path, overwrite, marker)
    with _staging(path) as (temporary, target):
        temporary.mkdir()
        yield temporary
        _check_folder(path, overwrite, marker)
        if not target.exists():
            temporary.rename(target)
            return
        old = _sibling(target)
        target.rename(old)
        try:
            temporary.rename(target)
        except BaseException:
            old.rename(target)
            raise
        shutil.rmtree(old)


def _check_file(path: Path, overwrite: bool) -> None:
    with _writing(path):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder or a device. Give the name of a file to write.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")


def _check_folder(path: Path, overwrite: bool, marker: str | None) -> None:
    with _writing(path):
        if not path.exists():
            return
        if not path.is_dir():
            raise InputError(f"{path} is a file. Give the name of a folder to write.")
        if Path.cwd().is_relative_to(path.resolve()):
            raise InputError(f"{path} is or holds the working folder. Give a new folder, such as ./result.")
        if not any(path.iterdir()):
            return
        if marker is None or not (path / marker).is_file():
            raise InputError(
                f"{path} already holds files that are not an earlier result of this kind, "
                "and even --overwrite leaves those alone. Choose a new or empty folder."
            )
        if not overwrite:
            raise InputError(f"{path} already exists. Choose another name, or pass --overwrite.")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror or error}. Choose another place."
        ) from None


def _sibling(path: Path) -> Path:
    # Hidden, so that readers of the folder skip it; the name comes last, as writers go by the suffix.
    return path.with_name(f".partial-{secrets.token_hex(4)}-{path.name}")


@contextmanager
def _staging(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield a free temporary path and the real target, and tidy up if the block fails."""
    # A link stays a link: what it points to is replaced.
    target = path.resolve()
    temporary = _sibling(target.with_name(path.name or target.name))
    missing = [parent for parent in target.parents if not parent.exists()]
    try:
        with _writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            # Find out before the work is done whether its result can be kept.
            temporary.touch(exist_ok=False)
            temporary.unlink()
        yield temporary, target
    except BaseException:
        shutil.rmtree(temporary, ignore_errors=True)
        with suppress(OSError):
            temporary.unlink()
        for parent in missing:
            with suppress(OSError):
                parent.rmdir()
        raise
