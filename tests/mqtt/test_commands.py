import pytest

from edge_agent.core.commands import VERBS, CommandRefused, Shelve
from edge_agent.outputs.commands import answer
from edge_agent.store.reading.history import HistoryReader
from tests.support.event_loop import on_loop, until
from tests.support.rigs.mqtt_output import START, MqttOutputRig


@pytest.mark.parametrize(
    ("verb", "payload", "words"),
    [
        ("shelf", b"{}", 'Did you mean "shelve"'),
        ("shelve", b"not json", "JSON is malformed"),
        ("shelve", b"[]", "Expected `object`"),
        ("shelve", b'{"signal": "\xff"}', "Send a JSON object"),
        ("shelve", b'{"signal": "a", "kind": "b"}', "duration_s"),
        ("shelve", b'{"signal": "a", "kind": "b", "duration_s": 1e9}', "604800"),
        ("test-alarm", b'{"duration": 5}', "unknown field `duration`"),
        ("test-alarm", b'{"x":' + b"[" * 4000, "Send a JSON object"),
        ("lab-value", b'{"signal": "a", "value": NaN, "time": "2026-01-01T00:00:00Z"}', "malformed"),
        ("lab-value", b'{"signal": "a", "value": 1, "time": "2026-01-01T00:00:00"}', "timezone"),
        ("test-alarm", b" " * 5000 + b"{}", "over 4096 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_command_is_refused_with_the_reason(verb, payload, words):
    reply = answer(verb, payload, VERBS, lambda _: "Done")
    assert not reply.ok
    assert words in reply.message


def test_the_reply_repeats_the_id_even_of_a_refusal():
    def refuse(_):
        raise CommandRefused("No such alarm")

    assert answer("shelve", b'{"id": "7"}', VERBS, refuse).id == "7"
    reply = answer("test-alarm", b'{"id": "8"}', VERBS, refuse)
    assert (reply.id, reply.ok, reply.message) == ("8", False, "No such alarm")
    assert not answer("test-alarm", b"", VERBS, lambda _: 1 / 0).ok


@on_loop
async def test_a_lab_value_is_stored_by_its_sampling_time(broker, tmp_path):
    client, lab = broker.client(), {"signal": "bath.acid", "value": 4.2, "time": "2026-03-02T07:00:00Z"}
    async with MqttOutputRig(tmp_path, broker.port, 'commands = ["lab-value"]') as box:
        await until(lambda: client.raw("edge/t/status"))
        client.publish("edge/t/command/lab-value", lab)
        await until(lambda: list(HistoryReader(box.store.folder, until=START).lab_values()) == box.commands != [])
    assert not list(HistoryReader(box.store.folder, since=START).lab_values())


@on_loop
async def test_only_allowed_commands_that_are_not_retained_are_carried_out(broker, tmp_path):
    client, shelve = broker.client(), {"signal": "head.bearing", "kind": "overheat", "duration_s": 60}
    client.publish("edge/t/command/shelve", shelve | {"id": "old"}, retain=True)
    async with MqttOutputRig(tmp_path, broker.port, 'commands = ["shelve"]') as box:
        await until(lambda: client.raw("edge/t/status"))
        client.publish("edge/t/command/shelve", shelve | {"id": "retained"}, retain=True)
        client.publish("edge/t/command/test-alarm", {"id": "off"})
        client.publish("edge/t/command/shelve", b"x" * 2_000_000)
        client.publish("edge/t/command/shelve", shelve | {"id": "good"})
        await until(lambda: len(client.payloads("edge/t/reply")) == 3)
    replies = [(reply["id"], reply["ok"]) for reply in client.payloads("edge/t/reply")]
    assert replies == [("off", False), (None, False), ("good", True)]
    assert box.commands == [Shelve(id="good", **shelve)]
