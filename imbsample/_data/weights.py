"""Check row weights."""

import numpy as np
from sklearn.utils import check_array

from imbsample._utils import Floats, Vector


def check_weights(sample_weight: Vector, n_rows: int) -> Floats | None:
    """Return the weights as one finite, non-negative float per row."""
    if sample_weight is None:
        return None
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, not ({n_rows},).")
    if weights.min() < 0:
        raise ValueError(f"sample_weight must be non-negative; got {weights.min()}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. At least one must be > 0.")
    return weights
