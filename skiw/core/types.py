"""Names for the kinds of array that pass between modules."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: Rows as a user holds them: an array, a sparse matrix, a frame, a list of strings, ...
Rows: TypeAlias = Any
#: Checked rows: a float32 or float64 array, or a CSR matrix or array of either.
Matrix: TypeAlias = Any
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]
Floats: TypeAlias = NDArray[np.floating[Any]]
Seed: TypeAlias = int | np.random.RandomState | None
