"""Points out a survival table's follow-up time, which is only known once the outcome is."""

import re

from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.formatting import format_flag, listed
from keras_ensembles.data.schema import DATE, NUMBER

_EVENT = re.compile(r"event|death|dead|died|deceased|surviv|relapse|recur|censor|fail|arrest")
_FOLLOW_UP = re.compile(
    r"follow.?up|survival|censor|\blast (seen|contact)"
    rf"|\b(time|days|months|years) to ({_EVENT.pattern})"
    r"|\b(fu|os|pfs|dfs|rfs|dss|surv|obs|event|death|[dersft]) ?(time|days|months|years)\b"
)
_DURATION = re.compile(r"(time|days|weeks?|months|years|duration|t)( ?\d| to .*)?")
_MAX_OUTCOMES = 3


def follow_up_warnings(dataset: Dataset) -> list[str]:
    """Returns a warning if the labels are a few outcomes, and inputs are named as their times."""
    label = _words(dataset.label_column or "")
    # A status names an event only if it is coded, since it may also be `good` or `married`.
    is_coded = label in ("status", "cens") and all(map(str.isdigit, dataset.label_texts))
    is_event = is_coded or any(map(_EVENT.search, (label, *map(_words, dataset.label_texts))))
    names = [
        name
        for name in dataset.schema.names(NUMBER, DATE)
        if _FOLLOW_UP.search(_words(name)) or (is_event and _DURATION.fullmatch(_words(name)))
    ]
    if not names or len(dataset.label_texts) > _MAX_OUTCOMES:
        return []
    return [
        f"Shortcut: a follow-up time seems to be in {listed(map(repr, names))}. It ends with the "
        "event, so a new case does not have it, and the metrics are too optimistic: pass "
        f"{format_flag('ignore_columns', *names)}. Survival analysis is not supported."
    ]


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower()
