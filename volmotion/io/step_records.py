"""Steps as binary records of one size, so that a file of them can be appended to and read in any order."""

import zlib
from typing import get_args

import numpy as np

from volmotion.monitor import Step
from volmotion.motion import MotionModel, MotionState, Status

# Longer reasons are cut short here; steps.csv has them whole.
REASON_BYTES = 256
STATUS_BYTES = max(map(len, get_args(Status)))
CRC_BYTES = 4


class StepRecords:
    """The record layout for one model."""

    def __init__(self, model: MotionModel) -> None:
        self._model = model
        self._n_channels = 3 * model.n_modes + len(model.shapes.values)
        self._triangle = np.tril_indices(self._n_channels)
        state = [
            ("time_s", "<f8"),
            ("status", f"S{STATUS_BYTES}"),
            ("reason", f"S{REASON_BYTES}"),
            ("coefficients", "<f8", (model.n_coefficients,)),
            ("spread", "<f4", (len(self._triangle[0]),)),
        ]
        self.dtype = np.dtype([("now", state), ("ahead", state), ("match", "<f8"), ("crc32", "<u4")])

    def pack(self, step: Step) -> bytes:
        record = np.array((self._fields(step.now), self._fields(step.ahead), step.match, 0), self.dtype)
        record["crc32"] = _crc(record)
        return record.tobytes()

    def unpack(self, record: np.void) -> Step:
        return Step(self._state(record["now"]), self._state(record["ahead"]), float(record["match"]))

    @staticmethod
    def is_sound(record: np.void) -> bool:
        return bool(record["crc32"] == _crc(record))

    def _fields(self, state: MotionState) -> tuple[object, ...]:
        return (
            state.time_s,
            state.status,
            state.reason.encode(),
            state.coefficients,
            state.spread[self._triangle],
        )

    def _state(self, fields: np.void) -> MotionState:
        spread = np.zeros((self._n_channels, self._n_channels))
        spread[self._triangle] = fields["spread"]
        return MotionState(
            self._model,
            np.array(fields["coefficients"]),
            spread,
            float(fields["time_s"]),
            fields["status"].decode(),
            fields["reason"].decode(errors="ignore"),
        )


def _crc(record: np.ndarray | np.void) -> int:
    return zlib.crc32(record.tobytes()[:-CRC_BYTES])
