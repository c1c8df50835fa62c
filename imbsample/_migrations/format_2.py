"""Format 2 (release 0.2.0) to format 3."""

import sys
from functools import partial

import numpy as np

from imbsample import stages
from imbsample._classifiers import (
    CalibratedClassifier,
    CorrectedClassifier,
    MetaClassifier,
    SamplingClassifier,
)
from imbsample._persistence import State, register_migration
from imbsample._sampler import DiversifiedUnderSampler
from imbsample._trees import export_trees

# A format 2 pilot holds `HistGradientBoostingClassifier` objects. If scikit-learn 1.8
# or earlier wrote them, they refer to this extension module without its package.
sys.modules.setdefault("_loss", sys.modules["sklearn._loss._loss"])


def _rename_attributes(state: State, /, **new_names: str) -> None:
    state |= {new: state.pop(old) for old, new in new_names.items() if old in state}


for _cls, _new_names in {
    stages.Clustering: {"_found": "_codes"},
    stages.ElbowKMeans: {"_unit": "_scale"},
    stages.Grader: {"_takes_gaps": "_allows_nan", "_level_odds": "_target_encodings"},
    stages.VariancePCA: {"_position": "_column_indices", "_offset": "_projected_mean"},
}.items():
    register_migration(_cls, 2)(partial(_rename_attributes, **_new_names))


@register_migration(stages.BoostedPilot, 2)
def _convert_trees_to_arrays(state: State) -> None:
    _rename_attributes(state, _gate="_refinement_threshold")
    if "estimators_" in state:
        state["_trees"] = [export_trees(m).to_state() for m in state.pop("estimators_")]


@register_migration(DiversifiedUnderSampler, 2)
def _rename_sampler_state(state: State) -> None:
    if (old := state.pop("_fitted", None)) is None:
        return
    if model := old["chances"]:
        screen = model["screen"]
        model = {
            "pilot_classes": model["graded"],
            "size_measures": model["leans"],
            "rates": model["rates"],
            "first_phase": screen and {
                "bernoulli_rates": screen["rates"],
                "by_screen_bin": np.ones((len(screen["rates"]), 32)),
                "by_score_bin": screen["by_grade"],
                "by_group": screen["by_group"],
            },
        }  # fmt: skip
    bins = old["kept_grades"]
    unchanged = "encoder", "embedding", "features", "stratify", "clustering"
    state["_state"] = {name: old[name] for name in unchanged} | {
        "stratum_keys": old["segments"],
        "pilots": old["graders"],
        "inclusion_model": model,
        "no_offset_reason": old["no_offset"],
        "sample_groups": old["kept_groups"],
        "sample_score_bins": old["kept_grades"],
        "sample_screen_bins": None if bins is None else np.zeros_like(bins),
        "zero_weight_bits": None,
    }


@register_migration(CalibratedClassifier, 2)
def _store_identity_calibrator(state: State) -> None:
    if "classes_" in state:
        identity = {"slopes": None, "intercepts": None}
        state["_calibrator"] = state.pop("_calibration", None) or identity


@register_migration(MetaClassifier, 2)
def _rename_private_attributes(state: State) -> None:
    new_names = {
        "_shares": "_class_totals",
        "_left_out": "_excluded_rows",
        "_learned": "_learned_code",
        "_columns": "_feature_indices",
    }
    state |= {new: state.pop(old) for old, new in new_names.items() if old in state}


@register_migration(CorrectedClassifier, 2)
def _infer_correction(state: State) -> None:
    if "sampler_" not in state:
        return
    # An ensemble with no sampler has no correction, and one with a sampler is stacked.
    correction = None if state["sampler_"] is None else "stacking"
    if "stands_alone_" in state:
        correction = "offset" if correction and state["stands_alone_"] else "stacking"
    state.update(correction_=correction, _extra_pilots={})


@register_migration(SamplingClassifier, 2)
def _add_identity_preprocessor(state: State) -> None:
    # Its sampler read the caller's columns, and its transformers saw only the sample.
    if "sampler_" in state:
        state.update(_sampler=state.pop("sampler_"), _preprocessor={})
