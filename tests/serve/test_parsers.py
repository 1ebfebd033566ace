import io
import struct
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import ismrmrd
import numpy as np
import pytest

import volmotion as vm
from volmotion.kernels.crc import crc64
from volmotion.serve import igtl, inbox, mrd

PIXELS = np.arange(12).reshape(1, 3, 4)
AXIAL = {"read_dir": (1, 0, 0), "phase_dir": (0, 1, 0), "slice_dir": (0, 0, 1), "field_of_view": (8, 9, 5)}


def reader_of(data):
    stream = io.BytesIO(data)

    def read(n_bytes):
        if len(found := stream.read(n_bytes)) < n_bytes:
            raise igtl.LostStream("The end.")
        return found

    return read


def igtl_content(dtype=">i2", scalar=4, endian=1, system=1, components=1, part=(4, 3, 1), normal=5):
    axes = (2, 0, 0, 0, 3, 0, 0, 0, normal, 10, 20, 30)
    header = struct.pack(">H4B3H12f6H", 1, components, scalar, endian, system, 4, 3, 1, *axes, 0, 0, 0, *part)
    return header + PIXELS.astype(dtype).tobytes()


def igtl_frame(content, version=1):
    data = struct.pack(">H", version) + igtl.packed("IMAGE", "cine", 1.5, content)[2:]
    return igtl.read_message(reader_of(data)).frame()


def mrd_image(pixels=PIXELS, meta=None, **header):
    image = ismrmrd.Image.from_array(pixels.astype("f4") if pixels is PIXELS else pixels, **AXIAL | header)
    image.meta = ismrmrd.Meta(meta or {})
    return struct.pack("<H", 1022) + image.to_bytes()


def mrd_frames(data, tick_ms=None):
    return list(iter(mrd.MrdReader(reader_of(data + mrd.GOODBYE), tick_ms).next_frame, None))


def test_crc_has_the_check_value_of_ecma_182():
    assert (crc64(b"123456789"), crc64(b"")) == (0x6C40DF5F0B497347, 0)


@pytest.mark.parametrize(("scalar", "code"), igtl.SCALARS.items())
@pytest.mark.parametrize(("endian", "order"), [(1, ">"), (2, "<")])
def test_image_of_any_type_and_byte_order_lies_around_its_centre(scalar, code, endian, order):
    frame = igtl_frame(igtl_content(order + code, scalar, endian))
    assert (frame.array == PIXELS).all()
    assert (frame.time_s, frame.grid.origin_mm.tolist()) == (1.5, [-7, -17, 30])


def test_oblique_volume_comes_back_where_it_was(oblique_grid):
    data = igtl.image("volume", 1.8e9 + 0.125, np.zeros(oblique_grid.shape), oblique_grid)
    frame = igtl.read_message(reader_of(data)).frame()
    assert np.allclose(frame.grid.affine, oblique_grid.affine, atol=1e-4)
    assert frame.time_s == 1.8e9 + 0.125


@pytest.mark.parametrize(
    ("content", "version", "words"),
    [
        (b"short", 1, "shorter"),
        (igtl_content(scalar=9), 1, "unknown scalar"),
        (igtl_content(system=3), 1, "coordinate system"),
        (igtl_content(components=3), 1, "several components"),
        (igtl_content(part=(2, 3, 1)), 1, "sub-volume"),
        (igtl_content()[:-1], 1, "fewer pixels"),
        (igtl_content(normal=0), 1, "zero spacing"),
        (igtl_content(), 2, "extended header"),
        (b"x", 2, "extended header"),
        (igtl_content(), 9, "garbage"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_image_is_refused(content, version, words):
    with pytest.raises(vm.InputError, match=words):
        igtl_frame(content, version)


def test_long_name_is_cut_between_characters():
    assert igtl.device_name("a" + "é" * 12) == "a" + "é" * 9


def test_mrd_takes_magnitudes_skips_phases_and_heeds_a_turned_image():
    turned = {"ImageRowDir": ["0.0", "1.0E0", "0"], "ImageColumnDir": ["-1", "0", "0"]}
    data = mrd_image(image_type=2) + mrd_image((1j * PIXELS).astype("c8"), turned, position=(10, 20, 30))
    (frame,) = mrd_frames(data)
    assert (frame.array == PIXELS).all()
    assert np.allclose(frame.grid.affine[:3], [[0, -3, 0, 13], [2, 0, 0, 17], [0, 0, 5, 30]])


def test_mrd_integers_are_32_bits_wide():
    data = bytearray(mrd_image(PIXELS.astype("u4")))
    data[4] = mrd.INT32
    assert (mrd_frames(bytes(data))[0].array == PIXELS).all()


@pytest.mark.parametrize(
    ("vendor", "tick_ms", "time_s"), [(b"SIEMENS", None, 1.0), (b"Other", None, 0.4), (b"Siemens", 1, 0.4)]
)
def test_mrd_tick_follows_the_vendor_unless_it_is_given(vendor, tick_ms, time_s):
    xml = b"<systemVendor>%s</systemVendor>" % vendor
    data = struct.pack("<HI", 3, len(xml)) + xml + mrd_image(acquisition_time_stamp=400)
    assert mrd_frames(data, tick_ms)[0].time_s == time_s


def test_mrd_time_goes_on_past_midnight():
    data = b"".join(mrd_image(acquisition_time_stamp=stamp) for stamp in (86_399_900, 100))
    assert [frame.time_s for frame in mrd_frames(data)] == pytest.approx([86_399.9, 86_400.1])


def test_mrd_tick_that_the_pace_contradicts_is_refused(monkeypatch):
    reader = mrd.MrdReader(
        reader_of(b"".join(mrd_image(acquisition_time_stamp=100 * n) for n in range(9))), None
    )
    with pytest.raises(igtl.LostStream, match="--tick-ms"):
        for n in range(9):
            monkeypatch.setattr(mrd, "time", SimpleNamespace(monotonic=lambda n=n: 0.25 * n))
            reader.next_frame()


def test_bad_mrd_image_is_refused():
    with pytest.raises(vm.InputError, match="Combine the coils"):
        mrd_frames(mrd_image(np.ones((2, 1, 3, 4), "f4")))
    with pytest.raises(igtl.LostStream, match="data type"):
        mrd_frames(mrd_image()[:4] + b"\x63" + mrd_image()[5:])


def mutations(data, seed, count=1500):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        changed = np.frombuffer(data, np.uint8).copy()
        at = rng.integers(len(data), size=rng.integers(1, 6))
        changed[at] = rng.choice([0, 255, 127, rng.integers(256)], len(at))
        yield changed[: rng.integers(len(data)) if rng.random() < 0.1 else None].tobytes()


def test_fuzzed_igtl_gives_a_frame_or_a_reason():
    extended = struct.pack(">HHII", 12, 2, 0, 0) + igtl_content() + bytes(2)
    assert (igtl_frame(extended, 2).array == PIXELS).all()
    with np.errstate(all="ignore"):
        for version, content in ((1, igtl_content()), (2, extended)):
            for changed in mutations(content, version):
                with suppress(vm.InputError):
                    inbox.Inbox().put(1, igtl_frame(changed, version))
        for changed in mutations(igtl.string("request", 0, "volume"), 3):
            with suppress(vm.InputError):
                igtl.read_message(reader_of(changed)).text()


def test_fuzzed_mrd_gives_frames_or_a_reason():
    data = mrd.text("hello") + mrd_image(meta={"ImageRowDir": ["1.0", "0.0", "0.0"]})
    with np.errstate(all="ignore"):
        for changed in mutations(data, 4, 3000):
            with suppress(vm.InputError):
                for frame in mrd_frames(changed):
                    inbox.Inbox().put(1, frame)


@pytest.fixture
def wall(monkeypatch):
    clock = SimpleNamespace(now_s=100.0, monotonic=lambda: clock.now_s)
    monkeypatch.setattr(inbox, "time", clock)
    return clock


def test_sender_with_no_clock_gets_the_times_of_arrival(wall):
    box, frame, times_s = inbox.Inbox(), replace(igtl_frame(igtl_content()), time_s=0), []
    for wall.now_s in (100, 100.25, 100.75):
        box.put(1, frame)
        times_s.append(box.take(0).frame.time_s)
    assert times_s == [0, 0.25, 0.75]


def test_short_hitch_drops_nothing_and_a_long_one_keeps_the_newest_moment(wall):
    box, frame = inbox.Inbox(), igtl_frame(igtl_content())
    for time_s in (1, 2, 3, 3):
        box.put(1, replace(frame, time_s=time_s))
    assert box.take(0).frame.time_s == 1
    wall.now_s += 1
    assert [box.take(0).frame.time_s, box.take(0).frame.time_s, box.take(0), box.n_dropped] == [3, 3, None, 1]


def test_silent_sender_gives_way(wall):
    box, frame = inbox.Inbox(), igtl_frame(igtl_content())
    box.put(1, frame)
    with pytest.raises(vm.InputError, match="Another client"):
        box.put(2, frame)
    wall.now_s += 3
    box.put(2, frame)
