"""`format-1/` was written by the first release from simulated values, and every later release must open it whole.

It is a store killed in a long outage: packed batches, batches of one second, and a journal. Never make it again.
"""

import json
import shutil
from pathlib import Path

import msgspec

from edge_agent.store.reading.history import HistoryReader
from tests.support.event_loop import on_loop, until
from tests.support.rigs.mqtt_output import MqttOutputRig

FIXTURE = Path(__file__).with_name("format-1")


def same(one, other):
    """As text, so that 1 does not pass for 1.0."""
    assert json.dumps(one) == json.dumps(other)


@on_loop
async def test_a_store_of_format_1_opens_whole(broker, tmp_path, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 0.0)  # so that seq can come from the store alone
    expected, state = json.loads((FIXTURE / "expected.json").read_text()), tmp_path / "state"
    shutil.copytree(FIXTURE, state)
    client = broker.client()
    async with MqttOutputRig(tmp_path, broker.port) as box:
        assert box.store.state == b"learnt"
        assert [alarm.id for alarm in box.store.standing_alarms()] == ["a-2"]
        assert box.store.next_seq("head") > max(reading["seq"] for reading in expected["readings"]["head"])
        await box.drained()
        assert box.health().dropped == 0
    assert [condition.active for condition in box.conditions] == [False]
    await until(lambda: client.raw("edge/t/status")[-1].payload == b"offline")
    history = HistoryReader(state)
    for device, readings in expected["readings"].items():
        same(msgspec.to_builtins(list(history.readings(device))), readings)
        sent = [reading for message in client.payloads(f"edge/t/backlog/{device}") for reading in message]
        same(sent, readings[expected["delivered"] :])
    for kind in ("events", "predictions", "lab_values"):
        same([json.loads(payload) for payload in history.payloads(kind)], expected[kind])
    same(client.payloads("edge/t/events"), expected["events"][1:])
    assert [lab.value for lab in history.lab_values()] == [4.2]
