"""Turn a `class_weight` setting into one factor for each class."""

import warnings
from collections.abc import Mapping

import numpy as np

from imbsample._data import Labels, find_negligible_classes
from imbsample._utils import Floats, Label, check_param

type ClassWeight = str | Mapping[Label, float] | None


def compute_class_factors(
    class_weight: ClassWeight, labels: Labels, totals: Floats, power: float
) -> Floats:
    """Return the factor of each class, given the total row weight of each."""
    classes = labels.classes
    if isinstance(class_weight, Mapping):
        return _read_class_factors(class_weight, classes.tolist()) ** power
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, str) or class_weight != "balanced":
        raise ValueError(
            "class_weight must be 'balanced', a dict from label to weight, or None; "
            f"got {class_weight!r}."
        )
    has_weight = totals > 0
    factors = np.ones(len(classes))
    # A negligible class would get the weight of a whole one; it gets the minority's.
    is_regular = has_weight & ~find_negligible_classes(labels.counts)
    min_total = totals[is_regular if is_regular.any() else has_weight].min()
    factors[has_weight] = (min_total / totals[has_weight].clip(min_total)) ** power
    # With the total unchanged, a penalty or a minimum leaf weight keeps its meaning.
    return factors * (totals.sum() / (factors @ totals))


def _read_class_factors(class_weight: Mapping, classes: list) -> Floats:
    for label, weight in class_weight.items():
        check_param(f"class_weight[{label!r}]", weight, number=(0, np.inf))
    unknown = [label for label in class_weight if label not in classes]
    mismatch = f"class_weight names {unknown}, but y holds {classes}."
    if any(isinstance(label, str) != isinstance(classes[0], str) for label in unknown):
        raise ValueError(f"{mismatch} Use the labels of y as keys.")
    # A fold may lack a class, so a key that matches nothing can be intended.
    if unknown and not set(classes) <= set(class_weight):
        warnings.warn(
            f"{mismatch} Check the keys, unless this fold lacks the class.",
            stacklevel=5,
        )
    return np.array([class_weight.get(label, 1) for label in classes], dtype=float)
