"""Search the sampler, tune a threshold and draw both, on generated payments."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import precision_score, recall_score
from sklearn.model_selection import GridSearchCV, train_test_split

from imbsample import (
    DiversifiedUnderSampler,
    ResampledClassifier,
    ThresholdClassifierCV,
    plot,
)

rng, n = np.random.default_rng(0), 40_000
X = pd.DataFrame(
    {
        "amount": rng.lognormal(3, 1, n),
        "account_days": rng.exponential(400, n),
        "distance_km": rng.lognormal(2, 1.2, n),
        "channel": pd.Categorical(
            rng.choice(["shop", "web", "phone"], n, p=[0.6, 0.3, 0.1])
        ),
        "new_device": rng.random(n) < 0.1,
    }
)
log_odds = 2 * np.log(X["amount"]) + np.log(X["distance_km"]) - X["account_days"] / 150
log_odds += 2 * (X["channel"] == "web") + 3 * X["new_device"]
y = np.where(rng.random(n) < expit(log_odds - 14), "fraud", "ok")
X.loc[rng.random(n) < 0.05, "distance_km"] = np.nan
X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)

# 1. Search the sampler inside a pipeline, so that it sees training folds only.
classifier = HistGradientBoostingClassifier(max_iter=40, max_depth=4, random_state=0)
pipeline = Pipeline(
    [("sampler", DiversifiedUnderSampler(random_state=0)), ("model", classifier)]
)
grid = {"sampler__sampling_strategy": [1.0, 0.25]}
search = GridSearchCV(pipeline, grid, scoring="roc_auc", cv=3).fit(X, y)
sampler = search.best_estimator_["sampler"]
print(search.best_params_)

# 2. Calibrate the probabilities to the class priors.
model = ResampledClassifier(classifier, sampler, random_state=0)

# 3. Tune the threshold of the whole model: the best precision at 80% recall.
tuned = ThresholdClassifierCV(model, scoring="precision", min_recall=0.8, cv=3)
tuned.fit(X, y)

flagged, fraud = tuned.predict(X_test) == "fraud", y_test == "fraud"
print(f"threshold {tuned.threshold_:.3f}")
print(f"recall {recall_score(fraud, flagged):.2f}")
print(f"precision {precision_score(fraud, flagged):.2f}")
print(f"prevalence {fraud.mean():.4f}")
print(f"mean probability, pipeline {search.predict_proba(X_test)[:, 0].mean():.4f}")
print(f"mean probability, corrected {tuned.predict_proba(X_test)[:, 0].mean():.4f}")

figure, axes = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
plot.embedding(sampler, X, y, ax=axes[0]).set_title("What the sampler kept")
plot.threshold_curve(tuned, ax=axes[1])
axes[1].set_title("Best precision at 80% recall", pad=42)  # above the legend
figure.savefig("rare_event.png")

figure, axes = plt.subplots(1, 3, figsize=(11, 3), layout="constrained")
plot.class_counts(sampler, ax=axes[0])
plot.variance_curve(sampler, ax=axes[1])
plot.elbow_curve(sampler, ax=axes[2])
figure.savefig("rare_event_report.png")
