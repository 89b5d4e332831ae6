import contextlib
import sys

import pytest
from msgspec.structs import replace

from edge_agent.core import faults
from edge_agent.core.errors import UserError
from edge_agent.outputs.sparkplug.output import SparkplugOutput
from tests.outputs.plant import (
    ODD_DEVICE,
    ODD_LABEL,
    ODD_UNITS,
    alarm,
    estimate,
    forecast,
    live_state,
    odd_reading,
    reading,
)
from tests.outputs.rig import Rig
from tests.outputs.sparkplug_host import Host, start_decoder
from tests.support.processes import wait_for
from tests.support.servers.broker import Mosquitto

NCMD, STATE = "spBv1.0/plant/NCMD/test", "spBv1.0/STATE/scada"
REBIRTH = bytes.fromhex("0801121c0a144e6f646520436f6e74726f6c2f526562697274681801200b7001")  # encoded by pysparkplug
OVERHEAT = "Alarms/head/bearing/overheat"

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(scope="module")
def decoder(request, tmp_path_factory):
    cache, name = getattr(request.config, "cache", None), f"pysparkplug-{sys.implementation.cache_tag}"
    with start_decoder(cache.mkdir(name) if cache else tmp_path_factory.mktemp(name)) as process:
        yield process


@pytest.fixture
def broker(tmp_path):
    """It keeps QoS 0 for the host, in case the node is first back after a restart."""
    with Mosquitto(tmp_path / "broker", "allow_anonymous true\nqueue_qos0_messages true") as mosquitto:
        yield mosquitto


@pytest.fixture
def host(broker, decoder):
    return Host(broker, decoder)


@pytest.fixture
def node(broker, host, tmp_path):
    def make(keys=""):
        tables = f'[mqtt]\nport = {broker.port}\n[sparkplug]\ngroup = "plant"\n{keys}\n'
        return Rig(SparkplugOutput, live_state(tables, tmp_path), broker)

    return make


@pytest.fixture
def rig(node, host):
    with node() as rig:
        host.next("NBIRTH")
        rig.post(reading())
        host.next("DBIRTH", "head")
        yield rig


def catch_up(rig, host, values):
    def arrived():
        rig.beat(0)
        return set(values) <= set(host.metrics("bearing"))

    wait_for(arrived, "the backlog")


def test_births_list_everything_and_data_only_what_changed(rig, host):
    node, head = host.all()
    assert (node.values[OVERHEAT], node.values["Forecasts/head/bearing/Outlook"]) == (False, "unknown")
    assert head.values == {"bearing": 61.5, "rpm": 9000}
    rig.post(reading(), reading(62), odd_reading(), reading(None), reading(63))
    changes = [host.next("DDATA", "head").metrics for _ in range(3)]
    assert [[(one["value"], one["properties"]) for one in metrics] for metrics in changes] == [
        [(62, {})],
        [(None, {"Quality": 0})],
        [(63, {"Quality": 192})],
    ]
    (odd,) = next(message for message in host.all() if message.device == ODD_DEVICE).metrics
    assert (odd["name"], odd["properties"]["engUnit"]) == (ODD_LABEL, ODD_UNITS)


def test_forecasts_estimates_and_alarms_are_node_data(rig, host):
    rig.post(alarm(), estimate(), forecast())
    rig.beat()
    assert host.next("NDATA").values == {OVERHEAT: True}
    assert host.next("NDATA").values["Estimates/bath/acid/Value"] == 48.5
    assert host.next("NDATA").values["Forecasts/head/bearing/Time to limit"] == 539


def test_seq_wraps_after_255(rig, host):
    rig.post(*map(reading, range(300)))
    wait_for(lambda: 299 in host.metrics("bearing"))
    assert [message.seq for message in host.all()][255:257] == [255, 0]


def test_a_dead_device_dies_and_is_born_again_while_its_alarm_lives(rig, host):
    rig.beat(6)
    rig.post(reading(None, None, faults.NO_REPLY))
    host.next("DDEATH", "head")
    rig.post(alarm("sensor"), reading(40))
    assert host.next("NDATA").values == {"Alarms/head/bearing/sensor": True}
    assert host.next("DBIRTH", "head").values["bearing"] == 40


def test_a_rebirth_repeats_the_births_with_present_values_and_the_same_bdseq(rig, host):
    rig.post(reading(65))
    rig.beat()
    for command in (b"\xff\xfe nonsense", b"", REBIRTH):
        host.client.publish(NCMD, command)
    host.next("NBIRTH")
    assert host.next("DBIRTH", "head").values["bearing"] == 65
    rig.post(reading(66))
    host.next("DDATA", "head")
    assert host.metrics("bdSeq") == [0, 0]
    assert not host.metrics("bearing", historical=True)


def test_no_data_goes_between_a_rebirth_request_and_the_birth_and_none_is_lost(rig, host):
    for _ in range(20):  # so soon after a birth that the next must wait
        rig.call(rig.output._on_message, NCMD, REBIRTH, False)
    rig.post(reading(1), reading(2), alarm(), alarm(change="cleared"), reading(3))
    rig.beat()
    catch_up(rig, host, [1, 2, 3])
    assert [message.kind for message in host.all()][:4] == ["NBIRTH", "DBIRTH"] * 2
    assert (host.metrics("bdSeq"), host.metrics("bearing", historical=True)) == ([0, 0], [1, 2])
    assert host.metrics(OVERHEAT, historical=True) == [True, False]


@pytest.mark.parametrize("end", ["will", "quick return", "reload"])
def test_what_was_sent_while_the_primary_host_was_already_dead_is_sent_again(node, host, end):
    host.client.publish(STATE, {"online": True, "timestamp": 100}, retain=True)
    with node('primary_host = "scada"') as rig:
        host.next("NBIRTH")
        for second in range(300):
            rig.post(reading(second), *([alarm()] if second == 215 else []))
            rig.beat()
        if end == "will":
            host.client.publish(STATE, {"online": False, "timestamp": 100}, retain=True)
            host.next("NDEATH")
        elif end == "reload":
            rig.stop()
            rig.start()
        if end != "reload":
            host.client.publish(STATE, {"online": True, "timestamp": 200}, retain=True)
        host.next("NBIRTH")
        rig.post(reading(300))
        wait_for(lambda: rig.beat(0) or 298 in host.metrics("bearing", historical=True))
    assert set(range(210, 299)) <= set(host.metrics("bearing", historical=True)) <= set(range(140, 300))
    assert host.metrics(OVERHEAT, historical=True) == [True]


def test_the_outlook_watch_and_an_estimates_quality_reach_the_host(rig, host):
    rig.post(replace(estimate(), caution="an input is out of range"), replace(forecast(None), outlook="watch"))
    rig.beat()
    assert host.next("NDATA").values["Estimates/bath/acid/Quality"] == "uncertain"
    assert host.next("NDATA").values["Forecasts/head/bearing/Outlook"] == "watch"


def test_a_stop_sends_the_death_and_the_next_start_counts_on_and_fills_the_gap(rig, host):
    rig.stop()
    assert host.next("NDEATH").values == {"bdSeq": 0}
    rig.post(*map(reading, (1, 2, 3)))
    rig.start()
    assert host.next("NBIRTH").values["bdSeq"] == 1
    catch_up(rig, host, (1, 2, 3))
    assert host.metrics("bearing", historical=True) == [1, 2, 3]


def test_a_broken_link_leaves_the_will_and_the_next_connect_has_a_new_one(rig, host):
    for bd_seq in (0, 1):
        rig.call(lambda: rig.output._connection._session.abort())
        assert host.next("NDEATH").values == {"bdSeq": bd_seq}
        assert host.next("NBIRTH").values["bdSeq"] == bd_seq + 1


def test_what_an_outage_hid_arrives_as_history(rig, host, broker):
    broker.stop()
    rig.post(reading(0))  # into a link that is not yet known to be dead
    wait_for(lambda: rig.output._session is None)
    rig.post(*map(reading, range(1, 600)), alarm(), alarm(change="cleared"))
    broker.start()
    rig.post(reading(600))
    catch_up(rig, host, range(601))
    assert [value for value in host.metrics("bearing", historical=True) if value != 61.5][:599] == list(range(599))
    assert host.metrics(OVERHEAT, historical=True) == [True, False]


def test_nothing_is_sent_while_the_primary_host_is_away_and_nothing_is_lost(node, host):
    host.client.publish(STATE, {"online": False, "timestamp": 100}, retain=True)
    with node('primary_host = "scada"') as rig:
        wait_for(lambda: rig.output._host_timestamp == 100)
        rig.post(reading(1), reading(2))
        assert not host.all()

        host.client.publish(STATE, {"online": True, "timestamp": 200}, retain=True)
        assert host.next("DBIRTH", "head").values["bearing"] == 2
        catch_up(rig, host, [1])
        rig.beat()
        for ignored in ({"online": False, "timestamp": 100}, "OFFLINE"):  # an old will, and Sparkplug 2
            host.client.publish(STATE, ignored)
        host.client.publish(NCMD, REBIRTH)
        assert host.next("NBIRTH").values["bdSeq"] == 0

        host.client.publish(STATE, {"online": False, "timestamp": 200}, retain=True)
        assert host.next("NDEATH").values == {"bdSeq": 0}
        rig.post(reading(3), reading(4))
        host.client.publish(STATE, {"online": True, "timestamp": 300}, retain=True)
        assert host.next("NBIRTH").values["bdSeq"] == 1
        catch_up(rig, host, [3, 4])


def test_a_broker_that_falls_behind_ends_the_session_and_loses_nothing(rig, host, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("edge_agent.outputs.sparkplug.output.MOST_UNWRITTEN", 0)
        rig.post(reading(1), reading(2))
    with contextlib.suppress(ConnectionError):
        rig.beat()
    host.next("NDEATH")
    catch_up(rig, host, [1, 2])


def test_a_stalled_pipeline_is_a_dead_node_until_it_beats_again(rig, host):
    rig.live.clock.at += 6
    assert host.next("NDEATH").values == {"bdSeq": 0}
    rig.post(reading(1), reading(2))
    wait_for(lambda: rig.output._birth_waits)
    assert host.metrics("bdSeq").count(1) == 0
    rig.beat(0)
    assert host.next("NBIRTH").values["bdSeq"] == 1
    catch_up(rig, host, [1, 2])


def test_names_that_differ_only_in_case_are_refused():
    twin = '[[device]]\nname = "HEAD"\nsignal = [{ name = "x", topic = "x" }]\n'
    with pytest.raises(UserError, match="differ only in case"):
        SparkplugOutput(live_state(f'[sparkplug]\ngroup = "plant"\n{twin}'))
