"""Names for array shapes. Arrays are C-contiguous and float64 unless their name says otherwise."""

from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Vector: TypeAlias = Annotated[Array, 1]
Matrix: TypeAlias = Annotated[Array, 2]
Cube: TypeAlias = Annotated[Array, 3]
Integers: TypeAlias = Annotated[NDArray[np.int64], 1, "int64"]
