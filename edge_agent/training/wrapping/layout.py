"""Which axis of a tensor is which. Where the shape allows two readings, the user must choose."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

BATCH = "batch"  # or any other axis of size one

Dims = Sequence[int | str | None]  # an axis that is not a number takes any size


@dataclass(frozen=True)
class TensorLayout:
    axes: tuple[str, ...]  # as in "batch", "time", "inputs" or, flattened, "time*inputs"
    shape: tuple[int, ...]  # for one stream; 0 where the length is open
    length: int  # along time; 0 if open
    time_first: bool  # in memory, with all of a moment's signals side by side

    def __str__(self) -> str:
        return ",".join(self.axes)


def layouts(
    dims: Dims, time: str, length: int | None, signals: str, count: int, given: str | None
) -> list[TensorLayout]:
    """The readings of `dims` that differ in effect, for `count` signals over `length` moments, or over any number."""
    roles = (BATCH, time, signals, f"{time}*{signals}", f"{signals}*{time}")
    sizes = [dim if isinstance(dim, int) else None for dim in dims]
    found = []
    for axes in itertools.product(roles, repeat=len(sizes)):
        order = [part for axis in axes for part in axis.split("*") if part != BATCH]
        if len(set(order)) < len(order) or (signals not in order and count > 1) or given not in (None, ",".join(axes)):
            continue
        own = sizes[axes.index(time)] if time in axes else None
        moments = (length or own or 0) if time in order else 1
        if length not in (None, moments) or (not moments and time not in axes):
            continue
        size_of = {BATCH: 1, time: moments, signals: count}
        shape = tuple(math.prod(size_of[part] for part in axis.split("*")) for axis in axes)
        if all(size in (None, needed) for size, needed in zip(sizes, shape, strict=True)):
            found.append(TensorLayout(axes, shape, moments, order[:1] == [time] or count == 1 or moments == 1))
    # Exports leave the batch open, and perhaps time, but not the number of signals.
    found = [one for one in found if BATCH in one.axes] or found
    named = [one for one in found if any(signals in axis and size for axis, size in zip(one.axes, sizes, strict=True))]
    distinct: dict[object, TensorLayout] = {}
    for one in sorted(named or found * bool(given or length), key=lambda one: str(one).count("*")):
        distinct.setdefault((one.shape, one.length, one.time_first), one)
    return list(distinct.values())


def show(dims: Dims) -> str:
    return f"[{', '.join(str(dim) if isinstance(dim, int) else 'any' for dim in dims)}]"
