"""The keys of `metrics.json`. `docs/reference/run-folder.md` says what each of them means."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict, cast

from keras_ensembles.aliases import JsonObject
from keras_ensembles.paired_test import Verdict

MainMetric = Literal["accuracy", "rmse", "mean_average_precision", "false_alarm_rate"]
Interval = Sequence[float]


class Metrics(TypedDict, total=False):
    """The metrics of a run, of an evaluation, or of a part such as a class, a group or a rule.

    A key that is named after the main metric, such as `forest_accuracy`, is written with `named`,
    and read with `number` or `numbers`. So is the interval of any rate.
    """

    target: str
    method: str
    examples: int

    # Classes and tags have these.
    accuracy: float
    accuracy_interval: Interval
    balanced_accuracy: float
    majority_accuracy: float
    per_class: dict[str, "Metrics"]
    confusion_matrix: list[list[int]]
    log_loss: float | None
    brier_score: float | None
    calibration_error: float | None
    roc_auc: float | None
    set_coverage: float | None
    mean_set_size: float | None
    precision: float
    recall: float
    f1: float
    mean_average_precision: float
    mean_average_precision_interval: Interval
    average_precision: float
    micro_f1: float
    macro_f1: float
    mean_tag_share: float
    per_tag: dict[str, "Metrics"]

    # Numbers have these.
    rmse: float
    rmse_interval: Interval
    mae: float
    r2: float | None
    mean_rmse: float
    interval_coverage: float | None
    mean_interval_width: float | None

    # Anomaly runs have these.
    false_alarm_rate: float
    anomalies: int
    false_alarms: float
    threshold: float
    outliers: list[str]

    # An evaluation has these if it finds masks.
    masks: int
    peak_on_defect: float
    pixel_roc_auc: float
    mean_iou: float

    # These are the results of paired tests.
    against_guessing: Verdict
    against_forest: Verdict
    weakest: str | None

    # These describe the training.
    validation: str
    time_column: str | None
    by_period: list["Metrics"]
    shortcuts: Sequence[str]
    diverged_members: list[int]
    member_kinds: list["Metrics"]
    kind: str
    members: int
    weight: float
    forest_trees: int | None
    training_seconds: float
    distillation: dict[str, float]
    update: JsonObject

    # These describe an evaluation, and groups of examples.
    examples_in_training: int
    trained_on: list[str]
    unknown_classes: list[str]
    accuracy_on_new: float | None
    shifted: bool | None
    differences: list[str]
    run_estimate: float
    contradicts_estimate: bool
    weak_groups: list["Metrics"]
    column: str
    value: str
    by_column: str
    by: dict[str, "Metrics"]

    # The decision rules have these.
    mean_cost: float
    mean_cost_interval: Interval
    mean_cost_of_likeliest: float
    mean_cost_of_constant: float
    constant_label: str
    accept: "Metrics"
    flagged: "Metrics"
    label: str
    share: float


def named(entries: Mapping[str, object]) -> Metrics:
    """Returns entries whose keys are put together as the program runs."""
    return cast(Metrics, dict(entries))


def number(metrics: Metrics, key: str) -> float | None:
    """Returns the value of such a key, or None if it has none."""
    return cast(float | None, metrics.get(key))


def numbers(metrics: Metrics, key: str) -> Sequence[float]:
    """Returns the interval or the list of such a key, which is empty if it has none."""
    return cast(Sequence[float], metrics.get(key) or ())
