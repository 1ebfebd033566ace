"""MRD (ISMRMRD) image streams."""

import ctypes
import re
import struct
import time
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from volmotion.errors import InputError, import_extra
from volmotion.geometry import Frame, Grid
from volmotion.serve.igtl import MAX_BODY_BYTES, LostStream

CONFIG_FILE, CONFIG_TEXT, HEADER, CLOSE, TEXT, ACQUISITION, IMAGE, WAVEFORM = 1, 2, 3, 4, 5, 1008, 1022, 1026
STARTS = {
    struct.pack("<H", kind)
    for kind in (CONFIG_FILE, CONFIG_TEXT, HEADER, CLOSE, TEXT, ACQUISITION, IMAGE, WAVEFORM)
}
CONFIG_FILE_BYTES, PHASE_IMAGE, INT32 = 1024, 2, 4
SIEMENS_TICK_MS, DAY_S = 2.5, 86_400.0
# A guessed tick is held against the pace at which frames arrive, once they have come for this long.
PACE_S, PACE_FRAMES, PACE_TOLERANCE = 1.5, 8, 0.08
NUMBER = rb"\s*<value>\s*([-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*</value>"
GOODBYE = struct.pack("<H", CLOSE)


def text(message: str) -> bytes:
    return struct.pack("<HI", TEXT, len(data := message.encode())) + data


class MrdReader:
    """Time stamps count milliseconds, or 2.5 ms if the header names Siemens, unless `tick_ms` is given."""

    def __init__(self, read: Callable[[int], bytes], tick_ms: float | None) -> None:
        self._ismrmrd, self._read_any = import_extra("ismrmrd", extra="mrd"), read
        self._tick_ms, self._guessed = tick_ms or 1.0, tick_ms is None
        self._n_frames, self._last_s, self._days_s = 0, 0.0, 0.0
        self._first = (0.0, 0.0)

    def next_frame(self) -> Frame | None:
        """None once the sender has said goodbye."""
        while (kind := int.from_bytes(self._read(2), "little")) != CLOSE:
            if kind == IMAGE:
                if (frame := self._image()) is not None:
                    return frame
            elif kind == CONFIG_FILE:
                self._read(CONFIG_FILE_BYTES)
            elif kind in (CONFIG_TEXT, HEADER, TEXT):
                # The header names the patient, so it is not parsed, kept or quoted.
                content = self._read(int.from_bytes(self._read(4), "little"))
                if kind == HEADER and self._guessed and re.search(rb"systemVendor>\s*siemens", content, re.I):
                    self._tick_ms = SIEMENS_TICK_MS
            elif kind == WAVEFORM:
                header = self._header(self._ismrmrd.WaveformHeader)
                self._read(4 * header.channels * header.number_of_samples)
            else:
                raise LostStream(f"It sent the unknown or raw MRD message {kind}. Send reconstructed images.")
        return None

    def _read(self, n_bytes: int) -> bytes:
        if n_bytes > MAX_BODY_BYTES:
            raise LostStream(f"A message is oversized: {n_bytes} bytes, and the limit is {MAX_BODY_BYTES}.")
        return self._read_any(n_bytes)

    def _header(self, layout: Any) -> Any:
        return layout.from_buffer_copy(self._read(ctypes.sizeof(layout)))

    def _image(self) -> Frame | None:
        header = self._header(self._ismrmrd.ImageHeader)
        attributes = self._read(int.from_bytes(self._read(8), "little"))
        try:
            # The package takes this type to be 64 bits wide, and the standard 32.
            dtype = (
                np.dtype("<i4")
                if header.data_type == INT32
                else self._ismrmrd.image.get_dtype_from_data_type(header.data_type)
            )
        except TypeError:
            raise LostStream("An MRD image has an unknown data type.") from None
        shape = tuple(header.matrix_size)[::-1]
        pixels = np.frombuffer(self._read(header.channels * prod(shape) * dtype.itemsize), dtype)
        if header.image_type == PHASE_IMAGE:
            return None
        if header.channels != 1 or not pixels.size:
            raise InputError(f"An MRD image has {header.channels} channels or no pixels. Combine the coils.")
        axes = np.array([header.read_dir, header.phase_dir, header.slice_dir], float)
        # A reconstruction that turns the image says so in its attributes.
        for n, key in enumerate((b"ImageRowDir", b"ImageColumnDir")):
            if found := re.search(rb"<name>%s</name>" % key + 3 * NUMBER, attributes):
                axes[n] = [float(value) for value in found.groups()]
        steps_mm = axes.T * np.divide(header.field_of_view, header.matrix_size)
        pixels = np.abs(pixels) if dtype.kind == "c" else pixels
        grid = Grid.around(np.array(header.position, float), steps_mm, shape)
        return Frame(pixels.reshape(shape), grid, self._time_s(header.acquisition_time_stamp))

    def _time_s(self, stamp: int) -> float:
        time_s = stamp * self._tick_ms / 1000
        # Stamps count from midnight.
        self._days_s += DAY_S * (time_s < self._last_s - DAY_S / 2)
        self._last_s, self._n_frames = time_s, self._n_frames + 1
        if self._n_frames == 1:
            self._first = time_s, time.monotonic()
        elapsed_s = time.monotonic() - self._first[1]
        if self._guessed and self._n_frames >= PACE_FRAMES and elapsed_s > PACE_S:
            other_ms = SIEMENS_TICK_MS / self._tick_ms
            pace = (time_s - self._first[0]) * other_ms / self._tick_ms / elapsed_s
            if abs(pace - 1) < PACE_TOLERANCE:
                raise LostStream(
                    f"Frames arrive as if a tick were {other_ms:g} ms, not {self._tick_ms:g}. Give --tick-ms."
                )
        return time_s + self._days_s
