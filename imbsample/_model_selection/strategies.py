"""Define each strategy as the estimator that follows the shared preprocessing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from imbsample._classifiers import (
    ClassWeightClassifier,
    TwoStageClassifier,
    UnderSampledEnsembleClassifier,
)
from imbsample._data import Labels, find_negligible_classes
from imbsample._fitting import SplitPipeline, contains_sampler, iter_final_classifiers
from imbsample._sampler import DiversifiedUnderSampler
from imbsample._utils import Estimator, Sampler, check_sampler
from imbsample.baselines import (
    CutToRatio,
    RandomOver,
    RandomUnder,
    SampledClassifier,
    Smote,
)

NO_STRATEGY = "nothing"
TUNED = "tuned threshold"
DIVERSIFIED = "diversified under-sampling"
_WRAPPERS = {
    "two-stage": TwoStageClassifier,
    "ensemble": UnderSampledEnsembleClassifier,
}
WEIGHT_POWERS = (0.25, 0.5, 0.75, 1)  # exponents of the searched class weights
SAMPLING_RATIOS = {"1:4": 0.25, "1:1": 1.0}  # minority rows per majority row

type StrategySpec = Any  # a sampler, a complete classifier, or None (no change)


@dataclass(frozen=True, eq=False)
class Candidate:
    """An estimator to fit. Strategies that hold the same instance share one fit."""

    classifier: Estimator
    is_complete: bool = False  # takes the raw columns instead of the preprocessed ones


class Strategy(NamedTuple):
    """A candidate with its default decision threshold or a tuned one."""

    candidate: Candidate
    is_tuned: bool = False
    complexity: int = 0  # among tied strategies, a search selects the lowest


def assemble_candidate(pipeline: SplitPipeline, candidate: Candidate) -> Estimator:
    """Return `candidate` as one unfitted classifier of the raw columns."""
    if candidate.is_complete or not pipeline.steps:
        return candidate.classifier
    preprocessor = pipeline.make_preprocessor()
    return preprocessor.set_params(**{pipeline.name: candidate.classifier})


def has_true_probabilities(candidate: Candidate, classifier: Estimator) -> bool:
    """Return whether `candidate` is the plain model, or applies a prior correction."""
    model = candidate.classifier
    corrects = all(
        getattr(last, "_is_prior_corrected", False)
        for _, last in iter_final_classifiers(model)
    )
    return (model is classifier or corrects) and not contains_sampler(model)


def read_strategies(
    strategies: Mapping[str, StrategySpec], classifier: Estimator, baseline: str | None
) -> dict[str, Strategy]:
    """Parse `strategies`. The baseline, by default the unmodified model, is first."""
    if not isinstance(strategies, Mapping) or not strategies:
        raise ValueError(
            "strategies must be a dict from a name to a sampler, a classifier or "
            f"None, such as {{'SMOTE': SMOTE()}}; got {strategies!r}."
        )
    unmodified, parsed = Candidate(classifier), {}
    for name, spec in strategies.items():
        if spec is None:
            candidate = unmodified
        elif isinstance(spec, type):
            raise ValueError(f"Strategy {name!r} is a class. Pass {spec.__name__}().")
        elif hasattr(spec, "predict"):
            candidate = Candidate(spec, is_complete=True)
        elif hasattr(spec, "fit_resample"):
            check_sampler(f"Strategy {name!r}", spec)
            candidate = Candidate(SampledClassifier(classifier, spec))
        else:
            raise ValueError(
                f"Strategy {name!r} must be a sampler, a classifier or None; "
                f"got {spec!r}."
            )
        parsed[str(name)] = Strategy(candidate)
    if baseline is None:
        names = (name for name, s in parsed.items() if s.candidate is unmodified)
        baseline = next(names, NO_STRATEGY)
        if (
            parsed.setdefault(baseline, Strategy(unmodified)).candidate
            is not unmodified
        ):
            raise ValueError(f"strategies[{NO_STRATEGY!r}] is reserved for None.")
    return move_baseline_first(parsed, baseline)


def move_baseline_first(
    strategies: dict[str, Strategy], baseline: str | None
) -> dict[str, Strategy]:
    """Move the strategy that the others are tested against to the front."""
    if baseline is None:
        return strategies
    if baseline not in strategies:
        raise ValueError(
            f"baseline={baseline!r} is unknown. Use one of {list(strategies)}."
        )
    return {baseline: strategies[baseline]} | strategies


def _get_sampler_factories(
    labels: Labels, seed: int
) -> dict[str, Callable[[float], Sampler]]:
    """Map each sampler's name to a factory that takes a ratio, simplest first."""
    has_negligible = find_negligible_classes(labels.counts).any()
    return {
        "random under-sampling": lambda ratio: RandomUnder(ratio, seed),
        "random over-sampling": lambda ratio: RandomOver(ratio, seed),
        DIVERSIFIED: lambda ratio: DiversifiedUnderSampler(
            sampling_strategy=CutToRatio(ratio) if has_negligible else ratio,
            random_state=seed,
        ),
        "SMOTE": lambda ratio: Smote(ratio, seed),
    }


def make_default_strategies(
    classifier: Estimator, labels: Labels, seed: int
) -> dict[str, Strategy]:
    """Return each strategy at full strength, after the unmodified classifier."""
    factories = _get_sampler_factories(labels, seed)
    factories[DIVERSIFIED] = factories.pop(DIVERSIFIED)  # listed after the baselines
    models = {NO_STRATEGY: classifier}
    models |= {n: SampledClassifier(classifier, f(1.0)) for n, f in factories.items()}
    models["class weights"] = ClassWeightClassifier(classifier)
    strategies = {name: Strategy(Candidate(model)) for name, model in models.items()}
    strategies[TUNED] = strategies[NO_STRATEGY]._replace(is_tuned=True)
    for name, wrapper in _WRAPPERS.items():
        strategies[name] = Strategy(Candidate(wrapper(classifier, random_state=seed)))
    return strategies


def make_default_candidates(
    classifier: Estimator, labels: Labels, seed: int, tune: bool
) -> dict[str, Strategy]:
    """Return each strategy at several strengths, in order of complexity."""
    class_ratio = labels.counts[labels.minority] / labels.counts.max()
    weighted = {
        f"class weights, power {power}": ClassWeightClassifier(classifier, power=power)
        for power in WEIGHT_POWERS
    }
    resampled = [
        {
            f"{name} {label}": SampledClassifier(classifier, make_sampler(ratio))
            for label, ratio in SAMPLING_RATIOS.items()
            if ratio > class_ratio
        }
        for name, make_sampler in _get_sampler_factories(labels, seed).items()
    ]
    wrapped = [{n: w(classifier, random_state=seed)} for n, w in _WRAPPERS.items()]
    candidates = {NO_STRATEGY: Strategy(Candidate(classifier))}
    if tune:
        candidates[TUNED] = candidates[NO_STRATEGY]._replace(is_tuned=True)
    for complexity, family in enumerate([weighted, *resampled, *wrapped], 1):
        for name, model in family.items():
            candidates[name] = Strategy(Candidate(model), complexity=complexity)
    return candidates


def make_user_candidates(
    strategies: Mapping[str, StrategySpec],
    classifier: Estimator,
    baseline: str | None,
    tune: bool,
) -> dict[str, Strategy]:
    """Return the caller's strategies, simplest first, each also tuned."""
    candidates = {}
    parsed = read_strategies(strategies, classifier, baseline)
    for index, (name, strategy) in enumerate(parsed.items()):
        candidates[name] = strategy._replace(complexity=index)
        if tune:
            fit = strategy.candidate
            is_unmodified = fit.classifier is classifier and not fit.is_complete
            tuned_name = TUNED if is_unmodified else f"{name} + {TUNED}"
            candidates.setdefault(tuned_name, candidates[name]._replace(is_tuned=True))
    return candidates
