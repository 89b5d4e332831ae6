"""Stretches of time, as sorted rows of start and end. The end is the first moment outside, and may be infinite."""

import numpy as np
from numpy.typing import ArrayLike

from edge_agent.core.arrays import Floats, Mask


def as_spans(edges: ArrayLike) -> Floats:
    """From the moments when something came, went, came..."""
    flat = np.ravel(edges).astype(float)
    return np.append(flat, [np.inf] * (len(flat) % 2)).reshape(-1, 2)


def spans_where(at: Floats, flags: Mask) -> Floats:
    return as_spans(at[np.flatnonzero(np.diff(flags, prepend=False))])


def merge(spans: Floats, bridge_s: float = 0) -> Floats:
    """Join spans that overlap, or lie within `bridge_s` of each other."""
    if not len(spans):
        return spans
    starts, ends = spans[np.argsort(spans[:, 0], kind="stable")].T
    ends = np.maximum.accumulate(ends)
    apart = starts[1:] > ends[:-1] + bridge_s
    return np.column_stack([starts[np.append(True, apart)], ends[np.append(apart, True)]])


def within(spans: Floats, at: Floats) -> Mask:
    return np.searchsorted(spans.ravel(), at, side="right") % 2 == 1


def without(spans: Floats, others: Floats) -> Floats:
    edges = np.union1d(spans, others)
    return spans_where(edges, within(spans, edges) & ~within(others, edges))


def runs_of(at: Floats, gap_s: float) -> Floats:
    """The first and last moment of each stretch that has no gap longer than `gap_s`."""
    firsts = np.diff(at, prepend=-np.inf) > gap_s
    return np.column_stack([at[firsts], at[np.roll(firsts, -1)]])


def overlap_s(spans: Floats, others: Floats) -> Floats:
    """How much of each span lies inside `others`, which are finite."""
    if not len(others):
        return np.zeros(len(spans))
    lengths = others[:, 1] - others[:, 0]
    passed = np.cumsum(lengths)
    return np.diff(np.interp(spans, others.ravel(), np.column_stack([passed - lengths, passed]).ravel()))[:, 0]
