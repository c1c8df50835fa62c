"""Type aliases for the data that passes between modules.

scikit-learn ships no type information, and frames come from optional libraries, so
some aliases cannot be checked. They still document the expected argument.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Integers = NDArray[np.integer[Any]]
type Mask = NDArray[np.bool_]
type Label = Hashable
type RandomState = int | np.random.Generator | np.random.RandomState | None

type Data = Any  # rows in the caller's container: array, list, sparse or frame
type Vector = Any  # one value per row in the caller's container
type Matrix = Any  # finite numbers, as a 2-D NumPy array or a CSR array
type Estimator = Any  # follows scikit-learn's conventions
type Sampler = Any  # has `fit_resample`
