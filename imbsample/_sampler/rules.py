"""Selection rules: how the sampler's parameters choose rows within a class."""

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np

from imbsample._utils import Floats, Integers, Mask, Sampler

CONDENSING_POOL_SIZE = 1024  # the rows of a class with the highest pilot log-odds
MAX_POOL_FRACTION = 1 - 1e-9  # a fraction of 1 would mean all rows, with no pilot
MIN_UNIFORM_SHARE = 1e-9  # lets other rows complete a sample that prototypes cannot

# The parameters that some rule ignores, with the values that then have no effect.
_NEUTRAL_VALUES: dict[str, tuple] = {
    "max_rows": (None,),
    "stratify": (None,),
    "pilot": ("auto",),
    "tilt": ("auto",),
    "boundary_share": ("auto",),
    "mixed_sampler": ("cnn", "random"),
    "seed_multiplier": (1,),
    "n_neighbors": (1,),
    "random_fraction": (0.05,),
}


@dataclass(frozen=True)
class SelectionRule:
    """What the driver and the wrappers need to know about a way of selecting rows."""

    setting: str  # the parameter value that selected this rule, for error messages
    needs_pilot: bool = False
    # With a numeric tilt the model gets offsets, which cannot depend on row weights.
    is_proportional_to_weight: bool = True

    has_offsets: ClassVar = False  # the inclusion probability is a function of the row
    has_sample_sizes: ClassVar = True  # otherwise the data decides the size
    supports_lazy: ClassVar = True
    clustering_sample_size: ClassVar = 1536  # about 100 rows for each cluster
    first_phase_ratio: ClassVar = 1.5  # rows persisted for each row of the sample

    def get_pool_fractions(self, counts: Integers, sample_sizes: Integers) -> Floats:
        """Return the fraction of each class from which prototypes are selected."""
        raise NotImplementedError

    def compute_prototype_factors(self, is_prototype: Mask, sizes: Integers) -> Floats:
        """Return a factor of the size measure for each stratum of one class."""
        return np.ones(len(sizes))


@dataclass(frozen=True)
class PPSRule(SelectionRule):
    """Probability proportional to a size measure: the pilot's, or else a constant.

    Prototypes only form strata of their own, and change no inclusion probability.
    """

    pool_size: int = 0

    has_offsets: ClassVar = True

    def get_pool_fractions(self, counts: Integers, sample_sizes: Integers) -> Floats:
        return np.minimum(self.pool_size / counts.clip(1), MAX_POOL_FRACTION)


@dataclass(frozen=True)
class BoundaryRule(SelectionRule):
    """A fixed `share` of the sample goes to prototypes, and the rest to all rows."""

    share: float = 0.0

    first_phase_ratio: ClassVar = 8.0  # the prototypes must be in the first phase

    def get_pool_fractions(self, counts: Integers, sample_sizes: Integers) -> Floats:
        return (sample_sizes < counts).astype(float)

    def compute_prototype_factors(self, is_prototype: Mask, sizes: Integers) -> Floats:
        uniform = max(1 - self.share, MIN_UNIFORM_SHARE) / max(int(sizes.sum()), 1)
        prototype_count = max(int(sizes[is_prototype].sum()), 1)
        return uniform + is_prototype * self.share / prototype_count


@dataclass(frozen=True)
class CondensingRule(SelectionRule):
    """The minority class and every prototype are the sample."""

    has_sample_sizes: ClassVar = False
    supports_lazy: ClassVar = False  # it condenses all rows of a cluster together
    clustering_sample_size: ClassVar = 16384  # the result depends on the clusters

    def get_pool_fractions(self, counts: Integers, sample_sizes: Integers) -> Floats:
        return np.ones(len(counts))


def get_selection_rule(sampler: Sampler) -> SelectionRule:
    """Return the rule of a `DiversifiedUnderSampler`; raise if it ignores a setting."""
    rule: SelectionRule
    share, condensing = sampler.boundary_share, ["seed_multiplier", "n_neighbors"]
    if sampler.sampling_strategy == "natural":
        rule = CondensingRule('sampling_strategy="natural"')
        ignored = ["max_rows", "stratify", "pilot", "tilt", "boundary_share"]
    elif share not in ("auto", 0):
        rule = BoundaryRule(f"boundary_share={share}", share=share)
        ignored = ["pilot", "tilt", "random_fraction"]
    elif share == 0 or sampler.tilt == 0:
        rule = PPSRule("boundary_share=0" if share == 0 else "tilt=0")
        ignored = ["pilot", "mixed_sampler", *condensing, "random_fraction"]
        ignored += ["tilt"] * (sampler.tilt != 0)
    elif sampler.mixed_sampler == "random":  # random prototypes make useless strata
        rule = PPSRule('mixed_sampler="random"', True, sampler.tilt == "auto")
        ignored = [*condensing, "random_fraction"]
    else:
        setting = f"sampling_strategy={sampler.sampling_strategy!r}"
        rule = PPSRule(setting, True, sampler.tilt == "auto", CONDENSING_POOL_SIZE)
        ignored = ["random_fraction"]
    for name in ignored:
        value, neutral = getattr(sampler, name), _NEUTRAL_VALUES[name]
        if not (isinstance(value, str | Real | None) and value in neutral):
            raise ValueError(
                f"{name}={value!r} has no effect with {rule.setting}. Leave it at "
                f"{neutral[0]!r}, or change that setting."
            )
    return rule
