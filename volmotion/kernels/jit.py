"""How kernels are compiled.

A kernel is a `serial` function for one slice, under a `parallel` loop that does nothing else: that compiles
fastest, and no sum depends on the number of threads. Indices are unsigned, or the test for a negative
index stops loops from vectorising.
"""

import os
from typing import Any

import numpy as np
from numba import njit
from numba.core.compiler import Compiler

# By default an idle OpenMP thread spins for milliseconds. On a busy machine it then keeps the thread that it
# waits for off the core, and a registration takes fifty times as long.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")

f32 = np.float32
u32 = np.uint32
u64 = np.uint64


class _DistinctArrays(Compiler):
    """Tells LLVM that no output overlaps another argument, without which it cannot vectorise a gather."""

    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()


_OPTIONS = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
piece = njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
serial = njit(pipeline_class=_DistinctArrays, no_cpython_wrapper=True, **_OPTIONS)
parallel = njit(parallel=True, cache=True, nogil=True, **_OPTIONS)
single = njit(cache=True, nogil=True, **_OPTIONS)
