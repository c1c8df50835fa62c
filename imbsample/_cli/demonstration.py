"""A demonstration on generated payments: `python -m imbsample`."""

from time import perf_counter

import numpy as np
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import average_precision_score

from imbsample import DiversifiedUnderSampler, TwoStageClassifier
from imbsample._utils import Floats, Integers, Table

N_ROWS = 70_000  # enough for a forest to take seconds


def make_payments(n_rows: int, seed: int) -> tuple[Floats, Integers]:
    """Generate eight columns, and a label that depends on three fraud patterns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 8))
    amount, hour, distance, age, velocity = X.T[:5]
    patterns = [
        np.minimum(amount - 1.3, distance - 1.3),  # large amount, large distance
        np.minimum(-age - 1.5, velocity - 1.2),  # new account, high velocity
        0.25 - np.hypot(amount + 1, hour - 1),  # small test charges at night
    ]
    probability = expit(10 * np.max(patterns, axis=0) - 2)
    return X, (rng.random(n_rows) < probability).astype(int)


def run_demonstration() -> None:
    """Train one forest with four strategies; print row count, fit time and score."""
    (X, y), (X_test, y_test) = make_payments(N_ROWS, 0), make_payments(N_ROWS, 1)
    print(
        f"Generated data: {len(y):,} payments, {y.mean():.1%} of them fraud.\n"
        "A random forest is trained in four ways, and scored on as many new rows.\n"
    )
    forest = RandomForestClassifier(50, min_samples_leaf=3, random_state=0)
    uniform = RandomUnderSampler(random_state=0)
    diversified = DiversifiedUnderSampler(random_state=0)
    models = {
        "all rows": forest,
        "random under-sampling": make_pipeline(uniform, forest),
        "DiversifiedUnderSampler": make_pipeline(diversified, forest),
        "TwoStageClassifier": TwoStageClassifier(forest, random_state=0),
    }
    lines = []
    for name, model in models.items():
        start = perf_counter()
        model.fit(X, y)
        seconds = perf_counter() - start
        score = average_precision_score(y_test, model.predict_proba(X_test)[:, 1])
        # The forest's bootstrap samples are as large as its training set.
        fitted = model.estimator_ if isinstance(model, TwoStageClassifier) else forest
        n_rows = len(fitted.estimators_samples_[0])
        lines.append([name, f"{n_rows:,}", f"{seconds:.1f}", f"{score:.3f}"])
    header = ["trained on", "rows", "seconds", "average precision"]
    print(Table(header, lines).to_text())
    print("\nThe sampler's report begins:\n")
    print("\n\n".join(repr(diversified.report_).split("\n\n")[:2]))
