"""CPU time of `evaluate_classifier`, and the simulated coverage of its intervals."""

import argparse
import time
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from threadpoolctl import threadpool_limits

from benchmarks.timing import save_results
from imbsample import evaluate_classifier

ALERT_RATES = 0.001, 0.01
TIMED_ROW_COUNT = 5_000_000


class Scenario(NamedTuple):
    """The feature is N(0, 1) for negatives, and N(separation, 1) for positives."""

    row_count: int
    prevalence: float
    separation: float = 2.0
    sampling: str | None = None  # of the negatives: "uniform" or "score"
    group_size: int = 1  # a group shares its label and half of its feature's variance
    pass_groups: bool = True


SCENARIOS = {
    "Independent rows, 200 positives": Scenario(20_000, 0.01),
    "Independent rows, 2,000 positives": Scenario(40_000, 0.05),
    "15 positives": Scenario(15_000, 0.001),
    "15 positives, nearly separable": Scenario(15_000, 0.001, 4.0),
    "Weighted: 5% of negatives, uniform": Scenario(40_000, 0.005, sampling="uniform"),
    "Weighted: negatives by score": Scenario(40_000, 0.005, sampling="score"),
    "2,000 groups of 10": Scenario(20_000, 0.03, group_size=10),
    "The same, without `groups`": Scenario(20_000, 0.03, 2.0, None, 10, False),
    "40 groups of 100": Scenario(4_000, 0.2, group_size=100),
}


def make_model(scenario):
    """Return the logistic regression that gives the true probabilities."""
    model, slope = LogisticRegression(), scenario.separation
    model.classes_, model.coef_ = np.arange(2), np.array([[slope]])
    model.intercept_ = np.array([logit(scenario.prevalence) - slope**2 / 2])
    return model


def draw_test_set(scenario, rng):
    """Return X, y and the other arguments of `evaluate_classifier`."""
    size, params = scenario.group_size, {}
    groups = np.arange(scenario.row_count) // size
    y = (rng.random(groups[-1] + 1) < scenario.prevalence)[groups].astype(int)
    noise = rng.normal(size=groups[-1] + 1)[groups] + rng.normal(size=len(y))
    x = noise / np.sqrt(2) + scenario.separation * y
    if size > 1 and scenario.pass_groups:
        params["groups"] = groups
    if scenario.sampling:
        rate = 0.05 if scenario.sampling == "uniform" else np.exp(2 * x - 5)
        inclusion = np.where(y, 1, np.clip(rate, 0.02, 1))
        keep = rng.random(len(y)) < inclusion
        x, y, params["sample_weight"] = x[keep], y[keep], 1 / inclusion[keep]
    return x[:, None], y, params


def compute_population_metrics(scenario):
    """Integrate each metric numerically over the two normal densities."""
    prevalence, separation = scenario.prevalence, scenario.separation
    x, step = np.linspace(separation + 8, -8, 40_001, retstep=True)
    positives = prevalence * stats.norm.pdf(x, separation) * -step
    negatives = (1 - prevalence) * stats.norm.pdf(x) * -step
    recall = stats.norm.sf(x, separation)
    alerts = prevalence * recall + (1 - prevalence) * stats.norm.sf(x)
    log_odds = np.log(positives / negatives)
    metrics = {
        "average_precision": positives @ (recall / alerts),
        "roc_auc": stats.norm.cdf(separation / np.sqrt(2)),
        "log_loss": positives @ np.logaddexp(0, -log_odds)
        + negatives @ np.logaddexp(0, log_odds),
        "brier": positives @ expit(-log_odds) ** 2 + negatives @ expit(log_odds) ** 2,
        "predicted_rate": prevalence,
        "observed_rate": prevalence,
        "predicted_to_observed": 1.0,
    }
    for rate in ALERT_RATES:
        value = np.interp(rate, alerts, recall)
        metrics[f"precision@{rate}"] = value * prevalence / rate
        metrics[f"recall@{rate}"], metrics[f"lift@{rate}"] = value, value / rate
    return metrics


def measure_coverage(scenario, run_count):
    """Yield each metric's coverage, and its mean width over the ideal 95% width."""
    rng, model = np.random.default_rng(0), make_model(scenario)
    results = []
    while len(results) < run_count:
        X, y, params = draw_test_set(scenario, rng)
        if y.any():
            results.append(evaluate_classifier(model, X, y, **params, random_state=rng))
    for name, expected in compute_population_metrics(scenario).items():
        estimate, lower, upper = np.transpose([r.metrics[name] for r in results])
        spread = np.ptp(np.quantile(estimate, [0.025, 0.975]))
        yield {
            "metric": name,
            "runs": run_count,
            "coverage": np.mean((lower <= expected) & (expected <= upper)),
            "relative_width": np.mean(upper - lower) / spread if spread else np.nan,
        }


def measure_times():
    """Yield median CPU times of alternating calls. Only ours includes prediction."""
    rng, scenario = np.random.default_rng(0), Scenario(TIMED_ROW_COUNT, 0.001)
    (X, y, _), model = draw_test_set(scenario, rng), make_model(scenario)
    scores = model.predict_proba(X)[:, 1]
    weights, groups = rng.uniform(1, 10, len(y)), rng.integers(500_000, size=len(y))
    cases = {
        "Plain": {},
        "Weights": {"sample_weight": weights},
        "Weights and 500,000 groups": {"sample_weight": weights, "groups": groups},
    }
    for case, params in cases.items():
        times = []
        for _ in range(3):
            start = time.process_time()
            average_precision_score(
                y, scores, sample_weight=params.get("sample_weight")
            )
            middle = time.process_time()
            evaluate_classifier(model, X, y, **params)
            times.append((middle - start, time.process_time() - middle))
        peer_seconds, seconds = map(median, zip(*times, strict=True))
        yield {"case": case, "seconds": seconds, "peer_seconds": peer_seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["time", "coverage"])
    parser.add_argument("--runs", type=int, default=500)
    arguments = parser.parse_args()
    threadpool_limits(1)
    if arguments.benchmark == "time":
        rows = list(measure_times())
    else:
        rows = [
            {"scenario": name, **row}
            for name, scenario in SCENARIOS.items()
            for row in measure_coverage(scenario, arguments.runs)
        ]
    save_results(rows, f"evaluation_{arguments.benchmark}")


if __name__ == "__main__":
    main()
