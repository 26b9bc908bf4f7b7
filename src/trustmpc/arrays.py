"""Names for array shapes. Every array is float64 and C-contiguous, with time on its first axis."""

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Vector: TypeAlias = Annotated[Array, 1]
Matrix: TypeAlias = Annotated[Array, 2]
Cube: TypeAlias = Annotated[Array, 3]
