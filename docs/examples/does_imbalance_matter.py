"""Imbalance alone is harmless. It is overlap that makes a model neglect a class."""

import matplotlib.pyplot as plt
import numpy as np
from imblearn.pipeline import make_pipeline
from sklearn.datasets import make_blobs
from sklearn.metrics import precision_recall_fscore_support
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC

from imbsample import ClassWeightClassifier, DiversifiedUnderSampler, plot

rng = np.random.default_rng(0)
squares = np.vstack([rng.uniform(0, 1, (500, 2)), rng.uniform(1.2, 2.2, (50, 2))])
datasets = {
    "Separated": (squares, np.repeat([0, 1], [500, 50])),
    "Overlapping": make_blobs(
        [1000, 100], centers=[[0, 0], [2, 2]], cluster_std=[1.5, 0.5], random_state=0
    ),
}
svc = SVC(kernel="linear")
models = {
    "plain": svc,
    "class weights": ClassWeightClassifier(svc),
    "under-sampled": make_pipeline(
        DiversifiedUnderSampler(random_state=0), SVC(kernel="linear")
    ),
}

figure, axes = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
for ax, (title, (X, y)) in zip(axes, datasets.items(), strict=True):
    for name, model in models.items():
        predicted = cross_val_predict(model, X, y)
        precision, recall, f1, _ = precision_recall_fscore_support(
            y, predicted, average="binary"
        )
        print(f"{title:12} {name:14} {precision=:.2f} {recall=:.2f} {f1=:.2f}")
        model.fit(X, y)
    plot.decision_boundaries(models, X, y, ax=ax).set_title(title)
figure.savefig("does_imbalance_matter.png")
