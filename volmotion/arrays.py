"""Names for the arrays that are passed around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
BoolArray = NDArray[np.bool_]
Points = NDArray[np.float64]
"""(n, 3) as x, y, z."""
