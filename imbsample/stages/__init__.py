"""The stages of `DiversifiedUnderSampler`, for building a custom sampling design.

Examples
--------
>>> from sklearn.datasets import load_wine
>>> from sklearn.pipeline import make_pipeline
>>> from imbsample.stages import Encoder, RelevanceScaler, VariancePCA
>>> embed = make_pipeline(Encoder(), RelevanceScaler(), VariancePCA(0.1))
>>> embed.fit_transform(*load_wine(return_X_y=True)).shape
(178, 2)
"""

from imbsample._persistence import register_public_classes
from imbsample.stages.allocation import allocate
from imbsample.stages.balancing import draw_balanced_sample
from imbsample.stages.clustering import Clustering
from imbsample.stages.condensing import condense
from imbsample.stages.embedding import Embedding
from imbsample.stages.encoding import Encoded, Encoder
from imbsample.stages.kernel_pilot import KernelPilot
from imbsample.stages.kmeans import ElbowKMeans, elbow
from imbsample.stages.pilot_scores import Grader, lean
from imbsample.stages.pilots import BoostedPilot
from imbsample.stages.projection import VariancePCA
from imbsample.stages.reduction import reduce_mixed, reduce_pure
from imbsample.stages.sample_sizes import class_quotas
from imbsample.stages.scaling import RelevanceScaler
from imbsample.stages.systematic import (
    Strata,
    sample_by_class,
    sort_into_strata,
    systematic_sample,
)

__all__ = [
    "BoostedPilot",
    "Clustering",
    "ElbowKMeans",
    "Embedding",
    "Encoded",
    "Encoder",
    "Grader",
    "KernelPilot",
    "RelevanceScaler",
    "Strata",
    "VariancePCA",
    "allocate",
    "class_quotas",
    "condense",
    "draw_balanced_sample",
    "elbow",
    "lean",
    "reduce_mixed",
    "reduce_pure",
    "sample_by_class",
    "sort_into_strata",
    "systematic_sample",
]

register_public_classes(__name__)
