import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image

from volmotion.errors import InputError
from volmotion.io import movie
from volmotion.io.movie import movie_writer

PICTURE = np.full((31, 45, 3), (200, 100, 20), np.uint8)


def film(path, pictures, rate_hz=5):
    with movie_writer(path, rate_hz) as add:
        for picture in pictures:
            add(picture)


def test_movies_hold_every_picture_at_its_rate(tmp_path):
    for name in ("a b.gif", "a b.mp4"):
        film(tmp_path / name, [PICTURE, PICTURE // 2, PICTURE // 4])
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "a b.mp4")[0] == 3
    with Image.open(tmp_path / "a b.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (3, 200)
        assert np.array_equal(gif.convert("RGB"), PICTURE)


def test_failures_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setitem(movie.ENCODINGS, ".gif", "-c:v missing")
    for words, name, pictures, rate_hz in [
        ("suffix", "a.avi", [PICTURE], 5),
        ("positive", "a.mp4", [PICTURE], 0),
        ("no pictures", "a.mp4", [], 5),
        ("Give uint8", "a.mp4", [PICTURE, PICTURE[1:]], 5),
        ("cannot be written", "a.gif", [PICTURE], 5),
        ("cannot be written", "a.gif", [PICTURE] * 5000, 5),
    ]:
        with pytest.raises(InputError, match=words):
            film(tmp_path / name, pictures, rate_hz)
    assert not any(tmp_path.iterdir())
