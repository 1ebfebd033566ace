"""The 64-bit CRC of ECMA-182, which OpenIGTLink uses."""

import numpy as np

from volmotion.kernels.jit import single, u64

POLYNOMIAL = 0x42F0E1EBA9EA3693


def _table() -> np.ndarray:
    table = np.arange(256, dtype=np.uint64) << u64(56)
    for _ in range(8):
        table = (table << u64(1)) ^ (table >> u64(63)) * u64(POLYNOMIAL)
    return table


TABLE = _table()


@single
def _crc(data: np.ndarray, table: np.ndarray) -> np.uint64:
    crc = u64(0)
    for byte in data:
        crc = table[(crc >> u64(56)) ^ u64(byte)] ^ (crc << u64(8))
    return crc


def crc64(data: bytes) -> int:
    return int(_crc(np.frombuffer(data, np.uint8), TABLE))
