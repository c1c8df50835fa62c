"""Fit a user's estimator: its inputs, metadata routing, weights, splits and scores."""

from imbsample._fitting.folds import assign_folds, assign_group_folds, encode_groups
from imbsample._fitting.inputs import FitInputs, ModelInputs, fit_clone, replace_codes
from imbsample._fitting.parameters import (
    get_fit_key,
    read_step_params,
    update_step_params,
)
from imbsample._fitting.pipelines import (
    SplitPipeline,
    check_not_precomputed,
    copy_if_in_place,
    find_validation_keys,
    transform_rows,
)
from imbsample._fitting.preprocessing import (
    Preprocessed,
    Preprocessor,
    compute_used_features,
    find_transformers,
    preprocess,
)
from imbsample._fitting.resampling import (
    Resampled,
    check_classes_retained,
    get_sampler_params,
    resample,
    scale_sample_sizes,
)
from imbsample._fitting.routing import (
    Params,
    RoutedParams,
    get_requested_params,
    get_weight_param_name,
    join_consumers,
    make_router,
    route_params,
    take_params,
)
from imbsample._fitting.scores import (
    check_not_one_vs_one,
    get_label_indices,
    is_linear,
    orient_margin,
    predict_codes,
    read_margins,
    read_scores,
)
from imbsample._fitting.splits import (
    Split,
    get_group_consumer,
    get_group_params,
    has_required_classes,
    make_splits,
)
from imbsample._fitting.targets import get_positive_code, read_target
from imbsample._fitting.weights import (
    contains_sampler,
    is_routing_enabled,
    iter_final_classifiers,
)
