"""The types that define a benchmark: its cases, metrics and goals."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..metrics.quality import QualityScore
from ..metrics.roofline import WorkEstimator


@dataclass(frozen=True)
class Case:
    """A data set and `k`: a cluster count, a component count, or a fraction of the variance."""

    dataset: str
    k: float
    speedup_goal: float | None = None  # over the fastest peer
    seed_count: int = 1
    sklearn_speedup_goal: float | None = None  # over scikit-learn with its default solver

    @property
    def name(self) -> str:
        return f"{self.dataset}/{self.k}"


class QualityRequirement(NamedTuple):
    """A condition on the quality score of eigenmeans."""

    description: str
    # Arguments: the score of eigenmeans, each library's score by name, and the dtype of the data set.
    is_met: Callable[[float, dict[str, float], str], bool]
    reference_library: str | None = None  # the condition is skipped if this library has no result


class MetricSet(NamedTuple):
    """The quality metric of a benchmark, and the work estimate for its roofline time."""

    quality_name: str
    evaluate_quality: Callable[[str, Any, list[Any]], QualityScore]
    estimate_work: WorkEstimator


class HitGoals(NamedTuple):
    """Goals for all cases together of a benchmark whose quality score is a hit count."""

    hit_rate: float
    sklearn_speedup: float  # scikit-learn's total time over that of eigenmeans


@dataclass(frozen=True)
class Benchmark:
    """One operation, timed on several cases. The command line calls it a job."""

    name: str
    title: str
    operation: str  # selects the adapters' method ``prepare_<operation>``
    metrics: MetricSet
    cases: list[Case]
    quality_requirement: QualityRequirement | None = None
    mean_speedup_goal: float | None = None  # for the geometric mean over the cases
    roofline_goal: float | None = None  # a case also meets its goal at this roofline time / measured time
    hit_goals: HitGoals | None = None
    peer_results_from: str | None = None  # the benchmark in which the peers make identical calls
    options: dict[str, Any] = field(default_factory=dict)  # keyword arguments of ``prepare_<operation>``


class GoalCheck(NamedTuple):
    """A measured value and its goal, both formatted for display."""

    title: str
    value: str
    goal: str
    is_met: bool
