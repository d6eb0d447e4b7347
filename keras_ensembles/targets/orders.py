"""Finds the order of classes such as ratings and grades, from their names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MIN_CLASSES, _MAX_CLASSES = 3, 20
# Each scale ascends, and a slash joins the words that stand for one of its steps.
_SCALES = (
    "none/no/zero, very low/lowest, low/lo, low medium/medium low/lower middle/below average, "
    "medium/med/mid/middle/moderate/average/normal/intermediate, "
    "medium high/upper middle/above average/elevated, high/hi/upper, very high/vhigh/highest, "
    "critical/extreme/urgent",
    "none/no/absent/normal/healthy/negative, trace/minimal/trivial, mild/slight/minor/light, "
    "moderate/medium, marked/major/serious/heavy/strong, severe, "
    "very severe/extreme/critical, fatal",
    "terrible/awful/very bad/very poor, bad/poor/unacceptable/unacc, "
    "fair/ok/okay/average/neutral/acceptable/acc/satisfactory, good, very good/vgood/great, "
    "excellent/premium, outstanding/ideal/perfect",
    "strongly disagree, disagree, somewhat disagree/slightly disagree, "
    "neutral/neither/undecided/neither agree nor disagree, somewhat agree/slightly agree, agree, "
    "strongly agree",
    "very dissatisfied/very unsatisfied, dissatisfied/unsatisfied, somewhat dissatisfied, neutral, "
    "somewhat satisfied, satisfied, very satisfied",
    "very negative, negative, neutral/mixed, positive, very positive",
    "very unlikely, unlikely, neutral/possible, likely, very likely",
    "never, rarely/seldom, sometimes/occasionally, often/frequently, usually/very often, always",
    "too little/too low/too few, about right/just right, too much/too high/too many",
    "tiny/xs/extra small, small/s, medium/m, large/l/big, xl/extra large/huge, xxl",
    "much worse, worse/down/decrease, same/unchanged/stable, better/up/increase, much better",
    "beginner/novice/easy, intermediate/medium, advanced/hard, expert",
    "cold, cool, mild, warm, hot",
)
# These may as well be the codes of classes that have no order.
_CODE_SCALES = ("i, ii, iii, iv, v, vi, vii, viii, ix, x", "a, b, c, d, e, f")
_NUMBER = re.compile(r"(?<![\w.])-\d+(?:[.,]\d+)?|\d+(?:[.,]\d+)?")


class Order(NamedTuple):
    """Each class's place from 0, and whether the names leave no doubt that they are ordered."""

    ranks: tuple[int, ...]
    is_certain: bool


def find_order(names: Sequence[str]) -> Order | None:
    """Returns the order of words on one scale, or of names that each start with another number."""
    if not _MIN_CLASSES <= len(names) <= _MAX_CLASSES:
        return None
    words = _without_shared_words([re.split(r"[\s_-]+", name.strip().lower()) for name in names])
    for scale in (*_SCALES, *_CODE_SCALES):
        steps = {x: at for at, step in enumerate(scale.split(", ")) for x in step.split("/")}
        if ranks := _ranks([steps.get(word) for word in words]):
            return Order(ranks, is_certain=scale in _SCALES)
    found = (_NUMBER.search(name) for name in names)
    ranks = _ranks([float(x[0].replace(",", ".")) if x else None for x in found])
    return Order(ranks, is_certain=False) if ranks else None


def _without_shared_words(names: list[list[str]]) -> list[str]:
    """Leaves out a word that every name has, such as `risk` or `stage`."""
    shared = set.intersection(*map(set, names))
    return [" ".join(word for word in name if word not in shared) for name in names]


def _ranks(values: Sequence[float | None]) -> tuple[int, ...]:
    """Returns nothing unless each name has a value of its own."""
    if None in values or len(set(values)) < len(values):
        return ()
    return tuple(np.argsort(np.argsort(np.array(values))).tolist())
