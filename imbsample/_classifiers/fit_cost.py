"""Predict whether sampling shortens a booster's fit.

The prediction uses only the shape of the data and the number of trees, never a clock
or the core count, so that a seed gives the same model on every machine.
"""

import numpy as np
from scipy import sparse

from imbsample._data import take_rows
from imbsample._fitting import FitInputs
from imbsample._offsets import get_library_adapter
from imbsample._sampler import MAX_ADAPTIVE_SIZE
from imbsample._utils import Estimator
from imbsample.stages.sample_sizes import compute_sample_sizes

ROUND_PARAMETERS = ["num_iterations", "num_boost_round", "iterations", "max_iter"]
ROUND_PARAMETERS += ["n_estimators"]  # last, because LightGBM's aliases override it
THREAD_PARAMETERS = ["num_threads", "nthread", "thread_count", "n_jobs"]

# Seconds, from LightGBM and XGBoost on two cores. Only their ratios matter.
TREE_CELL_SECONDS = 1.6e-9  # for each tree, row and column
SAMPLING_SECONDS = 0.12  # the fixed part: the pilot's trees, and the intercept
SAMPLING_CELL_SECONDS = 25e-9  # for each row and column of the input
PILOT_CELL_SECONDS = 500e-9  # for each minority row and column
ROW_COLUMNS = 10  # the work for a row, apart from its values, in columns
SAMPLED_ROW_FACTOR = 1.5  # trees on a balanced sample are deeper
MAX_ROUNDS = 300  # early stopping may end a longer fit
MAX_PILOT_ROWS = 10_000
FIRST_ROW = np.array([0])


def is_sampling_slower(model: Estimator, data: FitInputs) -> bool:
    """Return whether `model` is a booster that fits all rows sooner than a sample."""
    if not get_library_adapter(model).supports_weights(model):
        return False
    classes, _, counts = data.labels
    sample_sizes = counts.copy()
    for code, size in compute_sample_sizes("ample", classes, counts, None).items():
        sample_sizes[code] = min(max(size, MAX_ADAPTIVE_SIZE), counts[code])
    # CatBoost lists only the parameters that were set, and has 1,000 rounds.
    default_rounds = 100 if "n_estimators" in model.get_params() else MAX_ROUNDS
    rounds = min(_get_setting(model, ROUND_PARAMETERS) or default_rounds, MAX_ROUNDS)
    tree_count = rounds * (len(classes) if len(classes) > 2 else 1)
    saved_rows = data.n_rows - SAMPLED_ROW_FACTOR * sample_sizes.sum()
    pilot_rows = min(data.n_rows - counts.max(), MAX_PILOT_ROWS)
    gain_per_column = (
        saved_rows * tree_count * TREE_CELL_SECONDS
        - data.n_rows * SAMPLING_CELL_SECONDS
        - pilot_rows * PILOT_CELL_SECONDS
    )
    X = data.X
    width = (
        X.nnz / X.shape[0]
        if sparse.issparse(X)
        else np.shape(take_rows(X, FIRST_ROW))[-1]
    )
    return bool(gain_per_column * (width + ROW_COLUMNS) < SAMPLING_SECONDS)


def get_thread_setting(model: Estimator) -> int | None:
    """Return the number of threads that `model` is set to use, or None."""
    count = _get_setting(model, THREAD_PARAMETERS)
    return count if count and count > 0 else None


def _get_setting(model: Estimator, names: list[str]) -> int | None:
    params = model.get_params(deep=False)
    return next((params[name] for name in names if params.get(name)), None)
