"""Write a fixture of `test_saved_models.py`: run on d14f66e and an old scikit-learn."""

import joblib
import numpy as np
import sklearn

from imbsample import DiversifiedUnderSampler

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = X[:, 0] + rng.normal(size=400) > 1.8
    X[::7, 1] = np.nan
    sampler = DiversifiedUnderSampler(pilot="boosted", tilt=1, random_state=0).fit(X, y)
    rows, version = X[:40], sklearn.__version__.rpartition(".")[0]
    saved = sampler, rows, sampler.offset(rows), sampler.pilot_log_odds(rows)
    joblib.dump(saved, f"sampler_sklearn_{version}.joblib", compress=9)
