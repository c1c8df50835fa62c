import numpy as np
import pytest
from lightgbm import LGBMClassifier, early_stopping
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from xgboost import XGBClassifier

from imbsample import DiversifiedUnderSampler, TwoStageClassifier
from imbsample._offsets import validation_sample

SAMPLER = DiversifiedUnderSampler(sampling_strategy=0.25, mixed_sampler="random")


def make_data(row_count, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 5))
    is_rare = rng.random(row_count) < expit(1.6 * X[:, 0] + X[:, 1] * X[:, 2] - 6.5)
    return X, np.where(is_rare, "rare", "common")


(X, Y), (X_VAL, Y_VAL) = make_data(40_000, 0), make_data(50_000, 1)


def compute_loss_curve(library, weights):
    """Return the validation loss after each round, until early stopping."""

    def fit(model, **params):
        wrapper = TwoStageClassifier(model, SAMPLER, random_state=0)
        return wrapper.fit(X, Y, **params).estimator_

    pairs, weight_list = [(X_VAL, Y_VAL)], None if weights is None else [weights]
    if library == "lightgbm":
        model = fit(
            LGBMClassifier(num_leaves=7, reg_lambda=1, n_jobs=1, verbose=-1),
            eval_X=X_VAL,
            eval_y=Y_VAL,
            eval_sample_weight=weight_list,
            callbacks=[early_stopping(8, verbose=False)],
        )
        return model.evals_result_["valid_0"]["binary_logloss"]
    if library == "xgboost":
        model = XGBClassifier(max_depth=3, early_stopping_rounds=8, n_jobs=1)
        params = {"sample_weight_eval_set": weight_list, "verbose": False}
        results = fit(model, eval_set=pairs, **params).evals_result()
        return results["validation_0"]["logloss"]
    if library == "catboost":
        catboost = pytest.importorskip("catboost")
        model = catboost.CatBoostClassifier(
            60, 0.3, 4, thread_count=1, verbose=0, allow_writing_files=False
        )
        results = fit(model, eval_set=pairs[0], early_stopping_rounds=8).evals_result_
        return results["validation"]["Logloss"]
    model = HistGradientBoostingClassifier(
        max_leaf_nodes=7, l2_regularization=1, early_stopping=True
    )
    params = {"X_val": X_VAL, "y_val": Y_VAL, "sample_weight_val": weights}
    return -fit(model, **params).validation_score_


@pytest.mark.parametrize(
    ("library", "is_weighted"),
    [(name, w) for name in ("lightgbm", "xgboost", "hgb") for w in (False, True)]
    + [("catboost", False)],
)
def test_a_sampled_set_stops_near_the_whole_set(library, is_weighted, monkeypatch):
    weights = np.where(X_VAL[:, 0] > 1, 1.0, 4.0) if is_weighted else None
    sampled = np.array(compute_loss_curve(library, weights))
    monkeypatch.setattr(validation_sample, "MAX_VALIDATION_FRACTION", 0)
    whole = np.array(compute_loss_curve(library, weights))
    count = min(len(sampled), len(whole))
    assert not np.array_equal(sampled[:count], whole[:count])
    np.testing.assert_allclose(sampled[:count], whole[:count], rtol=0.02)
    assert whole[sampled.argmin()] == pytest.approx(whole.min(), rel=0.003)


def test_a_custom_metric_sees_every_row():
    def count_rows(y, proba):
        return "rows", len(y), False

    model = LGBMClassifier(n_estimators=20, reg_lambda=1, n_jobs=1, verbose=-1)
    wrapper = TwoStageClassifier(model, SAMPLER, random_state=0)
    wrapper.fit(X, Y, eval_X=X_VAL, eval_y=Y_VAL, eval_metric=["auc", count_rows])
    assert set(wrapper.estimator_.evals_result_["valid_0"]["rows"]) == {len(Y_VAL)}


def test_validation_weights_are_unbiased_and_bounded():
    sampler = DiversifiedUnderSampler(pilot="boosted", tilt=1, random_state=0).fit(X, Y)
    codes, totals = (Y_VAL == "rare") * 1, []
    values = np.c_[np.ones(len(codes)), X_VAL[:, 3] > 1, X_VAL[:, 0] < -1]
    for seed in range(30):
        rows, weights = validation_sample.sample_validation_rows(
            sampler, X_VAL, codes, None, np.random.default_rng(seed)
        )
        assert weights[codes[rows] == 1].tolist() == [1] * codes.sum()
        assert len(rows) < len(codes) / 5
        assert weights.max() <= 1 / validation_sample.MIN_PROBABILITY
        totals.append(weights @ values[rows])
    np.testing.assert_allclose(np.mean(totals, axis=0), values.sum(axis=0), rtol=0.025)
