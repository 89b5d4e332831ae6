"""Payloads into batches, and owed readings back out of them. All of it runs off the event loop."""

import bisect
import contextlib
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from edge_agent.store.formats.codec import DamagedBatch, json_array, microseconds, pack, to_blocks, unpack
from edge_agent.store.formats.database import LATEST, Batch, RecordKind
from edge_agent.store.owed import OwedRanges

ROUND_SAMPLES = 30_000


class _Timed(msgspec.Struct, gc=False):
    time: datetime


_read_times = msgspec.json.Decoder(list[_Timed]).decode


def plain_batch(serial: int, uptime: float, payloads: Sequence[bytes]) -> Batch:
    array = json_array(payloads)
    times = [record.time for record in _read_times(array)]
    return Batch(serial, len(times), uptime, microseconds(min(times)), microseconds(max(times)), zlib.compress(array))


def packed_batch(serial: int, uptime: float, readings: Sequence[bytes]) -> Batch:
    blocks = to_blocks(readings)
    times = [block.times() for block in blocks]
    start, end = min(own.min() for own in times), max(own.max() for own in times)
    return Batch(serial, len(readings), uptime, int(start), int(end), pack(blocks))


def to_batches(kind: RecordKind, serial: int, uptime: float, payloads: Sequence[bytes]) -> list[Batch]:
    """As the database keeps them. Each event has a row of its own, so that a cursor can stop between any two."""
    if kind == "events":
        return [plain_batch(serial + index, uptime, [payload]) for index, payload in enumerate(payloads)]
    return [(packed_batch if kind == "readings" else plain_batch)(serial, uptime, payloads)]


def seq_ranges(batch: Batch) -> list[tuple[str, int, int]]:
    """Of a batch of readings: device, first seq and end. A damaged one has none."""
    try:
        return [(block.device, block.seq, block.seq + block.count) for block in unpack(batch.data)]
    except DamagedBatch:
        return []


def payloads_of(batch: Batch) -> list[bytes]:
    """Of a plain batch. A damaged one has none."""
    try:
        return [bytes(raw) for raw in msgspec.json.decode(zlib.decompress(batch.data), type=list[msgspec.Raw])]
    except zlib.error, msgspec.DecodeError, TypeError:
        return []


@dataclass
class BacklogChunk:
    """A part of the backlog that fits in memory."""

    readings: dict[str, list[tuple[int, bytes]]] = field(default_factory=dict)  # by device: seq and payload, in order
    missing: dict[str, list[tuple[int, int]]] = field(default_factory=dict)  # owed, but no longer in the store
    end: int = 0  # the serial number where the next round starts
    more: bool = False  # it was cut short


def collect(batches: Iterable[Batch], debts: Mapping[str, OwedRanges]) -> BacklogChunk:
    """`batches` must begin no later than any debt's start."""
    found, samples = BacklogChunk(), 0
    passed = dict.fromkeys(debts, 0)  # for each device, the seq up to which the store has been searched
    for batch in batches:
        found.more = samples >= ROUND_SAMPLES
        if found.more or all(passed[device] >= debt.ranges[-1][1] for device, debt in debts.items()):
            return found
        found.end = batch.serial + batch.size
        samples += ROUND_SAMPLES // 200  # so that a long search through what is not owed ends too
        with contextlib.suppress(DamagedBatch):
            for block in unpack(batch.data):
                if (debt := debts.get(block.device)) is None:
                    continue
                end = block.seq + block.count
                found.missing.setdefault(block.device, []).extend(_within(debt, passed[block.device], block.seq))
                if owed := _within(debt, max(block.seq, passed[block.device]), end):
                    readings = block.readings()
                    chosen = [reading for a, b in owed for reading in readings[a - block.seq : b - block.seq]]
                    own = found.readings.setdefault(block.device, [])
                    own += ((reading.seq, msgspec.json.encode(reading)) for reading in chosen)
                    samples += len(chosen) * (len(block.names) + 4)
                passed[block.device] = max(passed[block.device], end)
    for device, debt in debts.items():
        found.missing.setdefault(device, []).extend(_within(debt, passed[device], LATEST))
    return found


def _within(debt: OwedRanges, first: int, end: int) -> list[tuple[int, int]]:
    low = bisect.bisect_right(debt.ranges, first, key=lambda span: span[1])
    high = bisect.bisect_left(debt.ranges, end, key=lambda span: span[0])
    return [(max(a, first), min(b, end)) for a, b in debt.ranges[low:high]] if first < end else []
