"""Format 1 (release 0.1.0) to format 2.

These pickles name private modules that have since moved, and hold private tuples.
"""

import sys
from collections import namedtuple
from types import ModuleType, SimpleNamespace

import numpy as np

from imbsample import _classifiers, _model_selection, baselines, stages
from imbsample._classifiers import MetaClassifier
from imbsample._feature_selection import SelectPerClass
from imbsample._persistence import VERSION_KEY, State, register_migration
from imbsample._sampler import ClusterReport, DiversifiedUnderSampler, SamplingReport


def _alias_module(path: str, **contents: type) -> None:
    """Make `imbsample.<path>` importable, with these names in it."""
    name = f"imbsample.{path}"
    vars(sys.modules.setdefault(name, ModuleType(name))).update(contents)


# The classifiers, the comparison and the feature selector

_OldRule = namedtuple("_OldRule", "method positive cut")
_OldCalibration = namedtuple("_OldCalibration", "slopes intercepts")
_OldFit = namedtuple("_OldFit", "model sampler n_rows shares")

for _path, _cls in {
    "_classifiers._class_weight": _classifiers.ClassWeightClassifier,
    "_classifiers._ensemble": _classifiers.UnderSampledEnsembleClassifier,
    "_classifiers._one_class": _classifiers.OneClassClassifier,
    "_classifiers._resampled": _classifiers.ResampledClassifier,
    "_classifiers._threshold": _classifiers.ThresholdClassifierCV,
    "_comparison._result": _model_selection.StrategyComparison,
    "_comparison._search": _model_selection.StrategySearchCV,
    "_comparison._statistics": _model_selection.PairedTest,
    "_select": SelectPerClass,
}.items():
    _alias_module(_path, **{_cls.__name__: _cls})
_alias_module("_comparison")  # the import system looks up each parent first
_alias_module("_classifiers._calibration", Calibration=_OldCalibration)
_alias_module("_classifiers._cutoffs", Rule=_OldRule)
_alias_module("_classifiers._resampled", _Fit=_OldFit)
_alias_module(
    "_comparison._samplers",
    RandomOver=baselines.RandomOver,
    RandomUnder=baselines.RandomUnder,
    Smote=baselines.Smote,
)


@register_migration(MetaClassifier, 1)
def _drop_inner_labels(state: State) -> None:
    # An inner model that was fitted on codes is recognised by its `classes_`.
    state.pop("_inner_labels", None)


@register_migration(_classifiers.ThresholdClassifierCV, 1)
def _unpack_rule(state: State) -> None:
    if "_rule" in state:
        state["response_method_"] = state.pop("_rule").method


@register_migration(_classifiers.ResampledClassifier, 1)
def _unpack_calibration(state: State) -> None:
    if "_final" in state:
        final, (slopes, intercepts) = state.pop("_final"), state["_calibration"]
        if hasattr(final.model, "predict_proba"):
            intercepts = intercepts - slopes.sum() * np.log(final.shares)
        state["_calibration"] = {"slopes": slopes, "intercepts": intercepts}
        is_used = np.bincount(state.pop("train_indices_")) > 0
        state["_left_out"] = {"n_rows": len(is_used), "bits": np.packbits(~is_used)}


@register_migration(_classifiers.UnderSampledEnsembleClassifier, 1)
def _add_ensemble_attributes(state: State) -> None:
    if "estimators_" in state:
        sizes = [np.nan if s is None else len(s) for s in state["estimators_samples_"]]
        state.update(sampler_=None, n_rows_fit_=np.mean(sizes), _calibration=None)


# The sampler and the stages

_alias_module("_sampler._estimator", DiversifiedUnderSampler=DiversifiedUnderSampler)
_alias_module(
    "_sampler._report", ClusterReport=ClusterReport, SamplingReport=SamplingReport
)
_alias_module("stages._encode", Encoder=stages.Encoder)
_alias_module("stages._scale", RelevanceScaler=stages.RelevanceScaler)
_alias_module("stages._project", VariancePCA=stages.VariancePCA)
_alias_module("stages._kmeans", ElbowKMeans=stages.ElbowKMeans)
_alias_module("stages._embed", Embedding=SimpleNamespace)


@register_migration(stages.Encoder, 1)
def _add_level_codes(state: State) -> None:
    if "levels_" not in state:
        return
    if names := state.pop("_names"):
        state["feature_names_in_"] = np.array(names, dtype=object)
    levels = state["levels_"].items()
    state["_level_codes"] = {j: {v: i for i, v in enumerate(vs, 1)} for j, vs in levels}
    state["_categories"] = {
        j for j, vs in levels if all(isinstance(v, str) for v in vs)
    }
    for code_of in state["_level_codes"].values():  # "7.0" is now named "7"
        whole = {str(v).removesuffix(".0"): code for v, code in code_of.items()}
        code_of.update(whole | code_of)
    state["_vectors"], state["_sparse"] = {}, "_fill" not in state
    if state["_sparse"]:
        state.update(
            _numbers=list(range(state["n_features_in_"])), _times=[], _objects=[]
        )
    else:
        n_numbers = sum(len(state[kind]) for kind in ("_numbers", "_times", "_objects"))
        # It saved no range, so infinity becomes the median, like a missing value.
        state.update(
            dict.fromkeys(["_low", "_fill", "_high"], state["_fill"][:n_numbers])
        )


@register_migration(SamplingReport, 1)
def _add_found_elbow(state: State) -> None:
    state["found_elbow"] = state["n_clusters"] < len(state["elbow_curve"])


@register_migration(DiversifiedUnderSampler, 1)
def _unpack_embedding(state: State) -> None:
    if (old := state.pop("_embedding", None)) is not None:
        embedding = stages.Embedding.__new__(stages.Embedding)
        embedding.__setstate__({
            VERSION_KEY: 2,
            "scaler": state["scaler"],
            "projector": state["projector"],
            "min_variance_ratio": 0.01,
            "seed": 0,
            "scaler_": old.scaler,
            "projector_": old.projector,
            "columns_": None,
        })  # fmt: skip
        state["_fitted"] = {
            "encoder": old.encoder,
            "embedding": embedding,
            "features": None,
            "stratify": None,
            "segments": [],
            "clustering": None,
            "graders": {},
            "chances": None,
            "no_offset": "this sampler was fitted by imbsample 0.1.0. Fit it again.",
            "kept_groups": None,
            "kept_grades": None,
        }
