"""Keeps a rare wild reading, such as 6553.5, from setting a scale or a range."""

import numpy as np

from edge_agent.core.arrays import Floats

SPANS = 20


def without_outliers(values: Floats) -> Floats:
    """Each column with NaN for what lies many spans beyond its usual 98%."""
    low, high = np.nanquantile(values, (0.01, 0.99), axis=0)
    reach = np.where(high > low, SPANS * (high - low), np.inf)
    return np.where((values < low - reach) | (values > high + reach), np.nan, values)
