"""Two-phase sampling has the inclusion probabilities that it reports."""

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from scipy.special import expit

from imbsample import DiversifiedUnderSampler as Sampler
from imbsample._engine import batches
from imbsample._sampler import rules
from imbsample.stream import _resample, fit_resample

N = 40_000
RNG = np.random.default_rng(0)
X, Z = RNG.normal(size=(2, N))
Y = RNG.random(N) < expit(2 * X - 7)
IS_OUTLYING = (np.arange(N) % 200 == 0) & ~Y
Z[IS_OUTLYING] += 40
SHOP = np.minimum(RNG.geometric(0.6, N), 6)
TABLE = pa.table({"x": X, "z": Z, "shop": SHOP, "id": np.arange(N), "y": Y})
UNSCALED = {"scaler": "passthrough"}  # so that the outlying group is a cluster


def run_sampler(seed, *columns, table=TABLE, **options):
    sampler = Sampler(features=["x", "z"], n_clusters=4, random_state=seed, **options)
    return sampler, fit_resample(sampler, ds.dataset(table), "y", *columns)


@pytest.mark.parametrize(
    "options", [{"tilt": 1.0}, {"stratify": "shop"}, {"tilt": 0}], ids=str
)
def test_offsets_match_frequencies_and_weights_are_unbiased(options):
    probabilities, is_kept, estimates = [], [], []
    for seed in range(30):
        sampler, kept = run_sampler(
            seed, "w", sampling_strategy=0.5, **options | UNSCALED
        )
        rows, weights = kept["id"].to_numpy(), kept["w"].to_numpy()
        assert np.bincount(Y[rows]).tolist() == [2 * Y.sum(), Y.sum()]
        assert "stratify" in options or IS_OUTLYING[rows].any()
        probabilities.append(np.exp(-sampler.offset(TABLE.drop("y")))[~Y])
        is_kept.append(np.isin(np.arange(N), rows)[~Y])
        estimates.append([weights @ (X[rows] > 0), weights @ (Z[rows] > 1)])
    probabilities, is_kept = np.array(probabilities), np.array(is_kept)
    assert np.median(probabilities.max(axis=1)) < 0.8  # the first phase subsampled
    bins = np.digitize(probabilities, [0.001, 0.003, 0.01, 0.03, 0.1])
    for groups in (bins, SHOP[~Y], IS_OUTLYING[~Y], np.arange(N)[~Y] // 5000):
        groups = np.broadcast_to(groups, probabilities.shape).ravel()
        expected, actual = (
            np.bincount(groups, v.ravel()) for v in (probabilities, is_kept)
        )
        assert (np.abs(actual - expected) <= 4 * np.sqrt(expected)).all()
    errors = np.mean(estimates, axis=0) - [(X > 0).sum(), (Z > 1).sum()]
    assert (np.abs(errors) < 4 * np.std(estimates, axis=0) / np.sqrt(30)).all()


def test_undersized_first_phase_is_retried(monkeypatch):
    passes, original = [], _resample.StreamSource.draw_first_phase
    monkeypatch.setattr(rules.PPSRule, "first_phase_ratio", 0.05)
    monkeypatch.setattr(
        _resample.StreamSource,
        "draw_first_phase",
        lambda *a: passes.append(1) or original(*a),
    )
    sampler, kept = run_sampler(0, "w", sampling_strategy=0.25)
    assert len(passes) > 1
    assert np.bincount(kept["y"]).tolist() == [4 * Y.sum(), Y.sum()]
    assert sampler.report_.before == {False: N - Y.sum(), True: Y.sum()}


@pytest.mark.parametrize(
    "sizes", [(0, 5), (1, 1), (5, 0), (N // 2, 10), (N - Y.sum() - 1, N), (N, N)]
)
def test_any_sample_size_with_batches_that_lack_class_or_first_phase_rows(
    sizes, monkeypatch
):
    monkeypatch.setattr(batches, "MAX_BATCH_SIZE", max(20, int(sizes[0]) // 10))
    strategy = dict(zip([False, True], sizes, strict=True))
    _, kept = run_sampler(
        0, "w", "o", table=TABLE.sort_by("x"), sampling_strategy=strategy
    )
    expected = np.minimum(sizes, np.bincount(Y))
    assert np.bincount(kept["y"], minlength=2).tolist() == expected.tolist()
    totals = np.bincount(kept["y"], kept["w"], 2)
    assert totals == pytest.approx(np.bincount(Y) * (expected > 0))
    assert np.isfinite(kept["o"]).all()


def test_single_row_stratum_is_sampled():
    shop = np.where(np.arange(N) < 20, 100 + np.arange(N), SHOP)
    table = TABLE.set_column(2, "shop", pa.array(shop))
    _, kept = run_sampler(0, "w", table=table, stratify="shop")
    assert kept["id"][:20].to_pylist() == list(range(20))
    assert kept["w"][:20].to_numpy() == pytest.approx(1)


def test_boundary_share_oversamples_boundary():
    means = [
        np.mean(kept["x"].to_numpy()[~kept["y"].to_numpy()])
        for _, kept in (run_sampler(0, boundary_share=share) for share in (0.0, 0.8))
    ]
    assert means[1] > means[0] + 0.3


def test_negligible_class_is_kept():
    y = np.where(np.arange(N) == 7, 2, Y)
    _, kept = run_sampler(0, table=TABLE.set_column(4, "y", pa.array(y)))
    assert np.bincount(kept["y"]).tolist() == [Y.sum(), Y.sum(), 1]


def test_larger_tilt_raises_maximum_inclusion_probability():
    largest = [
        np.exp(-run_sampler(0, tilt=tilt)[0].offset(TABLE.drop("y")))[X > 2].max()
        for tilt in (0.1, 1.0)
    ]
    assert largest[1] > 4 * largest[0]
