"""Movies, written a frame at a time."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from typing import IO, cast

import numpy as np

from volmotion.errors import InputError
from volmotion.io.atomic import new_file

ENCODINGS = {
    # Players need even sides and this pixel format.
    ".mp4": "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -c:v libx264 -preset superfast -crf 20 -pix_fmt yuv420p",
    # One palette for the whole movie would hold every frame in memory.
    ".gif": "-vf split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1:dither=none",
}
FAILED = "The movie cannot be written. Check the free space."


@contextmanager
def movie_writer(
    path: str | Path, rate_hz: float, *, overwrite: bool = False
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yield a function that adds one (height, width, 3) uint8 picture. The suffix picks MP4 or GIF."""
    path = Path(path)
    if path.suffix.lower() not in ENCODINGS:
        raise InputError(f"{path}: Movies are not written with this suffix. Use {' or '.join(ENCODINGS)}.")
    if not 0 < rate_hz < inf:
        raise InputError(f"A movie cannot have {rate_hz:g} frames a second. Give a positive rate.")
    with new_file(path, overwrite=overwrite) as temporary:
        encoder: subprocess.Popen[bytes] | None = None
        shape: tuple[int, ...] = ()

        def add(picture: np.ndarray) -> None:
            nonlocal encoder, shape
            shape = shape or (*picture.shape[:2], 3)
            if picture.shape != shape or picture.dtype != np.uint8:
                raise InputError(
                    f"{path}: A picture is {picture.dtype} of shape {picture.shape}. Give uint8 of {shape}."
                )
            encoder = encoder or _start(temporary, shape, rate_hz)
            try:
                cast(IO[bytes], encoder.stdin).write(picture.tobytes())
            except OSError:
                raise InputError(f"{path}: {FAILED}") from None

        try:
            yield add
        finally:
            if encoder:
                with suppress(OSError):
                    cast(IO[bytes], encoder.stdin).close()
                encoder.wait()
        if encoder is None:
            raise InputError(f"{path}: The movie has no pictures. Give at least one.")
        if encoder.returncode:
            raise InputError(f"{path}: {FAILED}")


def _start(path: Path, shape: tuple[int, ...], rate_hz: float) -> "subprocess.Popen[bytes]":
    # Its own writer does not say when ffmpeg fails at the end.
    from imageio_ffmpeg import get_ffmpeg_exe

    source = f"-f rawvideo -pix_fmt rgb24 -s {shape[1]}x{shape[0]} -r {rate_hz:.6f} -i pipe:"
    options = f"{source} {ENCODINGS[path.suffix.lower()]} -threads 1"
    command = [get_ffmpeg_exe(), *options.split(), f"file:{path}"]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
