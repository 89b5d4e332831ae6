"""Readings packed by device into columns of small whole numbers, without loss.

A sensor's value is a short decimal that changes little, so its steps, in units of its last digit, fit in one byte.
"""

import itertools
import zlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
from msgspec import UNSET, Struct
from numpy.typing import NDArray

from edge_agent.core.events import Reading
from edge_agent.core.series import forward_fill

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
MOST_DECIMALS = 15
_INTEGERS, _BITS = -1, -2  # in place of a column's decimals: it holds ints, or floats that are no short decimals
_EXACT = 2.0**53  # floats hold every whole number below this


class DamagedBatch(Exception):
    """A batch's checksum or layout is wrong."""


class _Loose(Struct, gc=False):
    """A `Reading` whose whole numbers stay whole."""

    device: str
    time: datetime
    clock_synced: bool
    seq: int
    values: dict[str, int | float | None]
    faults: dict[str, str]
    sampled: dict[str, datetime] = {}


class _Device(Struct, gc=False):
    device: str


class ReadingBlock(Struct, array_like=True):
    """Consecutive readings of one device, all with the same signals."""

    device: str
    names: tuple[str, ...]
    synced: bool
    seq: int
    count: int
    start: int  # microseconds since 1970
    period: int
    jitter: bytes
    decimals: list[int]
    firsts: list[int]
    steps: bytes
    nulls: bytes
    faults: dict[int, dict[str, str]]  # from this row on
    sampled: dict[int, dict[str, datetime]]  # likewise
    huge: list[tuple[int, int, int]]  # row, column and value of integers that a float would round

    def times(self) -> NDArray[np.int64]:
        return self.start + np.concatenate(([0], np.cumsum(_unsqueeze(self.jitter, self.count - 1) + self.period)))

    def values(self) -> NDArray[np.float64]:
        """Rows by signals, with NaN for null."""
        width, decimals = len(self.names), np.array(self.decimals, np.int64)[:, None]
        steps = _unsqueeze(self.steps, width * (self.count - 1)).reshape(width, self.count - 1)
        whole = np.cumsum(np.hstack((np.array(self.firsts, np.int64)[:, None], steps)), axis=1)
        values = np.where(decimals == _BITS, whole.view(np.float64), whole / 10.0 ** np.maximum(decimals, 0))
        if self.nulls:
            nulls = np.unpackbits(np.frombuffer(self.nulls, np.uint8), count=values.size)
            values[nulls.reshape(values.shape) > 0] = np.nan
        for row, column, value in self.huge:
            values[column, row] = value
        return values.T

    def remainders(self) -> NDArray[np.float64]:
        """What `values` has rounded off integers of over 53 bits."""
        remainders = np.zeros((self.count, len(self.names)))
        for row, column, value in self.huge:
            remainders[row, column] = value - int(float(value))
        return remainders

    def readings(self) -> list[Reading]:
        values = self.values()
        cells, nulls = values.astype(object), np.isnan(values)
        integers = np.array(self.decimals) == _INTEGERS
        cells[:, integers] = np.where(np.abs(values[:, integers]) < _EXACT, values[:, integers], 0).astype(np.int64)
        cells[nulls] = None
        for row, column, value in self.huge:
            cells[row, column] = value
        readings, faults, sampled = [], self.faults.get(0, {}), self.sampled.get(0, {})
        for row, (time, line) in enumerate(zip(self.times().tolist(), cells.tolist(), strict=True)):
            faults, sampled = self.faults.get(row, faults), self.sampled.get(row, sampled)
            named = dict(zip(self.names, line, strict=True))
            moment = EPOCH + MICROSECOND * time
            readings.append(Reading(self.device, moment, self.synced, self.seq + row, named, faults, sampled or UNSET))
        return readings


_read_device = msgspec.json.Decoder(_Device).decode
_read_loose = msgspec.json.Decoder(list[_Loose]).decode
_read_blocks = msgspec.msgpack.Decoder(list[ReadingBlock]).decode


def microseconds(time: datetime) -> int:
    return (time - EPOCH) // MICROSECOND


def json_array(payloads: Iterable[bytes]) -> bytes:
    return b"[%b]" % b",".join(payloads)


def to_blocks(payloads: Iterable[bytes]) -> list[ReadingBlock]:
    """One device at a time, so that few readings exist as objects at once."""
    by_device: dict[str, list[bytes]] = {}
    for payload in payloads:
        by_device.setdefault(_read_device(payload).device, []).append(payload)
    return [block for own in by_device.values() for block in _blocks(_read_loose(json_array(own)))]


def pack(blocks: list[ReadingBlock]) -> bytes:
    return zlib.compress(msgspec.msgpack.encode(blocks))


def unpack(data: bytes) -> list[ReadingBlock]:
    """Reads what `pack` wrote, or a compressed JSON array of payloads, which is how a second's worth is saved."""
    try:
        plain = zlib.decompress(data)
        if plain.startswith(b"["):
            return _blocks(sorted(_read_loose(plain), key=lambda reading: reading.device))
        return _read_blocks(plain)
    except (zlib.error, msgspec.DecodeError, TypeError) as error:
        raise DamagedBatch(str(error)) from None


def _blocks(readings: Sequence[_Loose]) -> list[ReadingBlock]:
    def likeness(row: int) -> object:
        reading = readings[row]
        return reading.device, reading.seq - row, reading.clock_synced, tuple(reading.values)

    groups = itertools.groupby(range(len(readings)), likeness)
    return [_block([readings[row] for row in rows]) for _, rows in groups]


def _block(readings: list[_Loose]) -> ReadingBlock:
    first = readings[0]
    rows = [list(reading.values.values()) for reading in readings]
    values = np.array(rows, np.float64).T.copy()
    nulls = np.isnan(values)
    large = np.argwhere(np.abs(values) >= _EXACT).tolist()
    huge = [(row, column, value) for column, row in large if isinstance(value := rows[row][column], int)]
    for row, column, _ in huge:
        values[column, row] = 0
    if nulls.any():  # a null repeats the value before it, which costs nothing
        values = np.nan_to_num(np.ascontiguousarray(forward_fill(values.T).T))
    decimals, whole = _as_whole_numbers(values)
    for column, row in enumerate(nulls.argmin(axis=1).tolist()):
        if decimals[column] == 0 and isinstance(rows[row][column], int):
            decimals[column] = _INTEGERS
    gaps = np.diff([microseconds(reading.time) for reading in readings])
    period = int(np.sort(gaps)[len(gaps) // 2]) if len(gaps) else 0
    return ReadingBlock(
        device=first.device,
        names=tuple(first.values),
        synced=first.clock_synced,
        seq=first.seq,
        count=len(readings),
        start=microseconds(first.time),
        period=period,
        jitter=_squeeze(gaps - period),
        decimals=decimals,
        firsts=whole[:, 0].tolist(),
        steps=_squeeze(np.diff(whole).ravel()),
        nulls=np.packbits(nulls).tobytes() if nulls.any() else b"",
        faults=_changes([reading.faults for reading in readings]),
        sampled=_changes([reading.sampled for reading in readings]),
        huge=huge,
    )


def _as_whole_numbers(values: NDArray[np.float64]) -> tuple[list[int], NDArray[np.int64]]:
    """For each signal, the fewest decimals that give back every value exactly."""
    decimals, whole = np.full(len(values), _BITS), values.view(np.int64).copy()
    left = np.flatnonzero((np.abs(values) < _EXACT).all(axis=1))
    for count in range(MOST_DECIMALS + 1):
        if not len(left):
            break
        scaled = np.rint(values[left] * 10.0**count)
        exact = ((scaled / 10.0**count == values[left]) & (np.abs(scaled) < _EXACT)).all(axis=1)
        decimals[left[exact]], whole[left[exact]] = count, scaled[exact]
        left = left[~exact]
    return decimals.tolist(), whole


def _changes[T](rows: list[dict[str, T]]) -> dict[int, dict[str, T]]:
    return {row: now for row, (before, now) in enumerate(itertools.pairwise([{}, *rows])) if now != before}


def _squeeze(numbers: NDArray[np.int64]) -> bytes:
    """Signs go to the lowest bit; then come all the low bytes, then all the next, as far as any is needed."""
    folded = ((numbers << 1) ^ (numbers >> 63)).view(np.uint64)
    width = (int(folded.max(initial=0)).bit_length() + 7) // 8
    return folded.astype("<u8").view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()


def _unsqueeze(data: bytes, count: int) -> NDArray[np.int64]:
    digits = np.zeros((count, 8), np.uint8)
    if data:
        digits[:, : len(data) // count] = np.frombuffer(data, np.uint8).reshape(-1, count).T
    folded = digits.view("<u8").ravel()
    return (folded >> 1).view(np.int64) ^ -(folded & 1).view(np.int64)
