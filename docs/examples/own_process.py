"""Assemble your own under-sampler from `imbsample.stages`."""

import matplotlib.pyplot as plt
import numpy as np
from imblearn import FunctionSampler
from imblearn.pipeline import make_pipeline
from sklearn.datasets import make_moons
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from imbsample import stages


def select_indices(X, y):
    """Select the minority class (1), prototypes, and 3% of the majority class."""
    embed = make_pipeline(
        stages.Encoder(), stages.RelevanceScaler(), stages.VariancePCA()
    )
    Z = embed.fit_transform(X, y)
    clusters = stages.ElbowKMeans(random_state=0).fit_predict(Z)
    selected = [np.flatnonzero(y == 1)]
    for cluster in np.unique(clusters):
        minority = Z[(clusters == cluster) & (y == 1)]
        majority = np.flatnonzero((clusters == cluster) & (y == 0))
        # Unlike the published method, also sample the mixed clusters spatially.
        selected.append(majority[stages.reduce_pure(Z[majority], 0.03, random_state=0)])
        if len(minority):
            prototypes = stages.reduce_mixed(
                minority,
                Z[majority],
                seed_multiplier=0.2,
                n_neighbors=5,
                random_state=0,
            )
            selected.append(majority[prototypes])
    return np.unique(np.concatenate(selected))


def resample_rows(X, y):
    indices = select_indices(X, y)
    return X[indices], y[indices]


X, y = make_moons((5000, 150), noise=0.18, random_state=0)
indices = select_indices(X, y)
print(f"kept {len(indices)} of {len(y)} rows")
custom = make_pipeline(FunctionSampler(func=resample_rows), SVC())
for name, model in {"all rows": SVC(), "own process": custom}.items():
    print(f"{name}: F1 {cross_val_score(model, X, y, scoring='f1').mean():.3f}")

figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
ax.scatter(*X[y == 0].T, 4, "0.8", label="dropped")
ax.scatter(*X[indices[y[indices] == 0]].T, 16, "#0072B2", label="kept")
ax.scatter(*X[y == 1].T, 16, "#D55E00", marker="x", label="rare")
ax.legend()
figure.savefig("own_process.png")
