import struct

import numpy as np
import pytest

from volmotion.io.cine import read_cine
from volmotion.io.nrbf import MAGIC, Stream

HEADER, END = MAGIC + struct.pack("<ii", 1, 0), b"\x0b"
PIXELS = np.arange(40_000, 40_012, dtype="<u2").reshape(3, 4)
PRIMITIVES = {bool: (1, "?"), float: (6, "d"), int: (9, "q")}


def text(words):
    return bytes([len(words)]) + words.encode()


def record(members, identity=1):
    """A class with its members and their types (MS-NRBF 2.3.2.1). Bytes are a record of their own."""
    bare = [PRIMITIVES.get(type(value)) for value in members.values()]
    data = struct.pack("<Bi", 5, identity) + text("Class") + struct.pack("<i", len(members))
    data += b"".join(text(f"<{name}>k__BackingField") for name in members)
    data += bytes([0 if kind else 2 for kind in bare] + [kind[0] for kind in bare if kind]) + bytes(4)
    for n, (value, kind) in enumerate(zip(members.values(), bare, strict=True)):
        if isinstance(value, dict):
            value = record(value, 10 * identity + n)
        data += struct.pack(f"<{kind[1]}", value) if kind else value
    return data


def frame(time_s=0.0, n_bytes=PIXELS.nbytes, **changes):
    def xyz(*values, ending=""):
        return {axis + ending: float(value) for axis, value in zip("XYZ", values, strict=True)}

    members = {
        "Dimension": {"Columns": 4, "Rows": 3, "Slices": 1},
        "VoxelSize": xyz(1.5, 2, 5, ending="Inmm"),
        "Orientation": {"RowDirectionCosines": xyz(0, 1, 0), "ColumnDirectionCosines": xyz(0, 0, -1)},
        "Origin": xyz(10, 20, 30),
        "Unsigned": True,
        "Elapsed100NanosecondInterval": 39 * 10**15 + round(time_s * 1e7),
        "Data": struct.pack("<Bi", 9, 2),
    }
    pixels = struct.pack("<BiiB", 15, 2, n_bytes, 2) + PIXELS.tobytes()
    return HEADER + record({"TwoDSlicedata": members | changes}) + pixels + END


@pytest.fixture
def saved(tmp_path):
    def save(data, name="Frame_a.bin"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


def test_frame_has_its_pixels_and_place(saved):
    (found,) = read_cine(saved(frame()))
    assert np.array_equal(found.array.squeeze(), PIXELS)
    assert np.allclose(found.grid.to_world([[2, 1, 0]]), [[10, 23, 28]])


def test_frames_are_in_the_order_of_time_not_of_name(saved, tmp_path):
    paths = [saved(frame(time_s), f"Frame_{n}.bin") for n, time_s in enumerate([0.4, 0.2, 0])]
    saved(HEADER + record({"Setting": 1}) + END, "settings.bin")
    cine = read_cine(tmp_path)
    assert [path for path, _ in cine.with_sources()] == paths[::-1]
    assert cine.times_s.tolist() == [0, 0.2, 0.4]


def test_a_rate_is_refused(saved, refused):
    refused(lambda: read_cine(saved(frame()), rate_hz=4), "clock", "Leave --rate out")


def test_copy_of_a_frame_is_refused(saved, refused):
    refused(lambda: read_cine(saved(frame()), saved(frame(), "Frame_b.bin")), "one plane and time")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "not an Elekta"),
        (frame()[:-5], "truncated"),
        (frame(Unsigned=b"\x0a"), "not an Elekta"),
        (frame(Origin=b"\x0a"), "Origin"),
        (HEADER + struct.pack("<Bii", 16, 1, 1) * 99, "not a sound"),
        (HEADER + struct.pack("<BiBi", 7, 1, 0, 2**30), "not a sound"),
        (HEADER + b"\x63" + bytes(9), "not a sound"),
    ],
    ids=range(7),
)
def test_unsound_frame_is_refused(saved, refused, data, words):
    refused(lambda: read_cine(saved(data)), words)


@pytest.mark.parametrize(
    "data",
    [
        frame(n_bytes=2**31 - 1),
        frame(Dimension={"Columns": 2**40, "Rows": 2**40, "Slices": 1}),
        HEADER + struct.pack("<Bii", 16, 1, 2**31 - 1),
        HEADER + struct.pack("<BiBi", 5, 1, 0, 2**31 - 1),
    ],
    ids=range(4),
)
def test_absurd_size_is_refused_before_memory_is_taken(saved, refused_cheaply, data):
    refused_cheaply(lambda: read_cine(saved(data)))


def test_run_of_nulls_takes_no_memory():
    assert Stream(HEADER + struct.pack("<BiiBi", 16, 1, 2**31 - 1, 14, 2**31 - 1) + END).root == []


def test_damaged_frame_gives_only_input_errors(saved, fuzz):
    fuzz(path := saved(frame()), lambda: list(read_cine(path)))
