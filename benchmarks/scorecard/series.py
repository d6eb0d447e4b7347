"""Generates daily series whose future differs from their past in a known way."""

import numpy as np
import pandas as pd

KINDS = ("steepening drift", "random walk", "seasons", "sudden step", "no drift")


def series(kind: str, seed: int) -> pd.DataFrame:
    """Returns rows in time, with one useful column. Their number and drift vary with the seed."""
    random = np.random.default_rng([seed, KINDS.index(kind)])
    count = int(random.choice([150, 300, 600]))
    time = np.arange(count) / count
    days = np.round(time * random.choice([600, 1200, 1800]))
    size = random.uniform(3, 20)  # This is the drift's size, where the noise has a size of 1.
    # A step comes where the folds can see it, since nothing could foretell a later one.
    level = {
        "steepening drift": 3 * size * time ** random.uniform(1.3, 2),
        "random walk": size * np.cumsum(random.normal(size=count)) / np.sqrt(count),
        "seasons": size / 3 * np.sin(2 * np.pi * (days / 365.25 + random.random())) + size * time,
        "sudden step": size * (time > random.uniform(0.3, 0.75)),
        "no drift": 0 * time,
    }[kind]
    price = random.normal(10, 2, count).round(2)
    return pd.DataFrame({
        "day": pd.Timestamp("2019-01-01") + pd.to_timedelta(days, "D"),
        "price": price,
        "sales": (100 - 1.5 * price + level + random.normal(size=count)).round(2),
    })  # fmt: skip
