"""The reference models and their held-out scores."""

import numpy as np
from lightgbm import LGBMClassifier
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

CATEGORICAL_MODELS = ("lightgbm", "xgboost")


def make_models(seed: int, n_jobs: int = 1) -> dict:
    """Return the models, tuned for all rows: a weak baseline favours sampling."""
    shared_params = {"random_state": seed, "n_jobs": n_jobs}
    scaled_models = {
        "logistic": LogisticRegression(max_iter=1000),
        "svc": SVC(),
        "knn": KNeighborsClassifier(25),
        "mlp": MLPClassifier(64, max_iter=60, random_state=seed),
    }
    return {
        "lightgbm": LGBMClassifier(
            learning_rate=0.07, reg_lambda=1, verbose=-1, **shared_params
        ),
        "xgboost": XGBClassifier(
            learning_rate=0.1, enable_categorical=True, **shared_params
        ),
        "forest": RandomForestClassifier(min_samples_leaf=3, **shared_params),
        "tree": DecisionTreeClassifier(
            criterion="entropy", min_samples_leaf=3, max_features=0.5, random_state=seed
        ),
        **{
            name: make_pipeline(StandardScaler(), m)
            for name, m in scaled_models.items()
        },
    }


def compute_scores(model, X, y) -> dict:
    """Score the minority class, or with more than two classes average over them."""
    if not hasattr(model, "predict_proba"):
        return compute_ranking_scores(y, model.decision_function(X))
    proba = model.predict_proba(X).astype(float)
    loss = -np.log(proba[np.arange(len(y)), y].clip(1e-6)).mean()
    if proba.shape[1] > 2:
        return compute_ranking_scores(np.eye(proba.shape[1])[y], proba) | {
            "log_loss": loss
        }
    calibration_ratio = proba[:, 1].mean() / y.mean()
    return compute_ranking_scores(y, proba[:, 1]) | {
        "log_loss": loss,
        "calibration_ratio": calibration_ratio,
    }


def compute_ranking_scores(y, score) -> dict:
    return {
        "ap": metrics.average_precision_score(y, score),
        "auc": metrics.roc_auc_score(y, score),
    }
