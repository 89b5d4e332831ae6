import random
import struct
from datetime import timedelta

import msgspec
import pytest

from edge_agent.core.events import Reading
from edge_agent.store.formats.batches import packed_batch, plain_batch
from edge_agent.store.formats.codec import DamagedBatch, unpack
from tests.support.rigs.mqtt_output import START

KINDS = [
    lambda chance: round(chance.gauss(50, 20), 1) + 0.0,
    lambda chance: round(chance.uniform(-1, 1), chance.randrange(12)) + 0.0,  # -0.0 would come back as 0.0
    lambda chance: chance.randrange(-32768, 65536),
    lambda chance: chance.choice([2**64 - 1, -(2**63), 2**53 + 1, 7]),
    lambda chance: struct.unpack("f", struct.pack("f", chance.gauss(0, 1e4)))[0],
    lambda chance: chance.choice([1.7e308, -1.7e308, 5e-324, 0.1 + 0.2, 0.0]),
    lambda chance: float(chance.randrange(100)),
    lambda chance: None,
]


def payloads(chance):
    devices = {name: chance.choices(KINDS, k=chance.randint(1, 6)) for name in ("a", "主轴", "c")}
    seqs, time, synced, found = dict.fromkeys(devices, 10**14), START, False, []
    for _ in range(chance.choice([1, 2, 5, 200])):
        device = chance.choice(list(devices))
        if chance.random() < 0.03:
            devices[device] = chance.choices(KINDS, k=chance.randint(1, 6))
            synced = not synced
            seqs[device] += 1
            time += timedelta(days=chance.choice([-365, 365]))
        seqs[device] += 1
        time += timedelta(microseconds=chance.randrange(2_000_000))
        values = {f"s{KINDS.index(kind)}": kind(chance) if chance.random() < 0.9 else None for kind in devices[device]}
        faults = {name: chance.choice(["no reply", "open"]) for name, value in values.items() if value is None}
        sampled = {"s0": time - timedelta(hours=3)} if chance.random() < 0.1 else msgspec.UNSET
        found.append(msgspec.json.encode(Reading(device, time, synced, seqs[device], values, faults, sampled)))
    return found


@pytest.mark.parametrize("make", [packed_batch, plain_batch])
def test_readings_come_back_byte_for_byte(make):
    for seed in range(60):
        sent = payloads(random.Random(seed))
        batch = make(0, 0, sent)
        back = [msgspec.json.encode(reading) for block in unpack(batch.data) for reading in block.readings()]
        assert sorted(back) == sorted(sent), seed
        assert batch.size == len(sent)


def test_a_flipped_bit_is_noticed():
    data = bytearray(packed_batch(0, 0, payloads(random.Random(1))).data)
    data[len(data) // 2] ^= 1
    with pytest.raises(DamagedBatch):
        unpack(bytes(data))
