"""The benchmark datasets and their train/test splits."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from imblearn.datasets import fetch_datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedGroupKFold, StratifiedShuffleSplit
from sklearn.preprocessing import OneHotEncoder

SMALL_DATASETS = [
    "abalone",
    "abalone_19",
    "arrhythmia",
    "car_eval_34",
    "car_eval_4",
    "ecoli",
    "letter_img",
    "libras_move",
    "mammography",
    "oil",
    "optical_digits",
    "ozone_level",
    "pen_digits",
    "satimage",
    "sick_euthyroid",
    "solar_flare_m0",
    "spectrometer",
    "thyroid_sick",
    "us_crime",
    "wine_quality",
    "yeast_me2",
    "yeast_ml8",
]
LARGE_DATASETS = [
    "accidents_fatal",
    "aloi",
    "backdoor",
    "bank_marketing",
    "census_income",
    "chess_seven",
    "cover",
    "crash_deaths",
    "creditcard",
    "diabetes130_readmit",
    "flights_cancelled",
    "give_me_some_credit",
    "motor_bodily_injury",
    "movielens_low_rating",
]
MILLION_DATASETS = ["ecg_ventricular", "flights_early", "image_boundary"]
OTHER_DATASETS = ["fars_injury", "banking77"]  # seven classes; text embeddings
# No default may be chosen by its scores on these.
RESERVED_DATASETS = ["census_income", "crash_deaths", "motor_bodily_injury"]
# Of banking77: the first by name, so that a test set holds enough.
MINORITY_INTENT_COUNT = 3


class Split(NamedTuple):
    """Rows with categorical columns, and the same rows encoded as numbers."""

    frame: pd.DataFrame
    numeric: np.ndarray
    y: np.ndarray


def load_dataset(
    directory: Path, name: str
) -> tuple[pd.DataFrame, np.ndarray, pd.Series | None]:
    """Return the features, the target (1 is a binary minority) and any group ids."""
    if name in SMALL_DATASETS:
        bunch = fetch_datasets(data_home=str(directory), filter_data=(name,))[name]
        X = pd.DataFrame(bunch.data).add_prefix("x")
        return X, (bunch.target == 1).astype(int), None
    [path] = Path(directory).glob(f"*/{name}.parquet")
    X = pd.read_parquet(path)
    y = np.unique(X.pop("target"), return_inverse=True)[1]
    if name == "banking77":
        X = pd.DataFrame(np.stack(X["embedding"]) / 256).add_prefix("x")
        y = (y < MINORITY_INTENT_COUNT).astype(int)
    groups = X.pop("patient") if "patient" in X else None
    text_columns = X.select_dtypes(exclude="number").columns
    return X.astype(dict.fromkeys(text_columns, "category")), y, groups


def iter_splits(
    directory: Path, name: str, seeds: range
) -> Iterator[tuple[int, Split, Split]]:
    """Yield the seed, the training rows, and the quarter that is held out."""
    X, y, groups = load_dataset(directory, name)
    one_hot = OneHotEncoder(
        handle_unknown="infrequent_if_exist",
        max_categories=12,
        sparse_output=False,
        dtype=np.float32,
    )
    encoder = make_column_transformer(
        (one_hot, make_column_selector(dtype_exclude="number")),
        remainder=SimpleImputer(strategy="median"),
    )
    for seed in seeds:
        if groups is None:
            cv = StratifiedShuffleSplit(1, test_size=0.25, random_state=seed)
        else:
            cv = StratifiedGroupKFold(4, shuffle=True, random_state=seed)
        split_indices = next(cv.split(X, y, groups))
        encoder.fit(X.iloc[split_indices[0]])
        train, test = (
            Split(
                X.iloc[indices],
                np.ascontiguousarray(encoder.transform(X.iloc[indices])),
                y[indices],
            )
            for indices in split_indices
        )
        yield seed, train, test
