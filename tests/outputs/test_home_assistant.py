import json
import re

import jinja2
import pytest

from edge_agent.core import faults
from edge_agent.core.errors import UserError
from edge_agent.outputs.home_assistant import entities
from edge_agent.outputs.home_assistant.output import HomeAssistantOutput
from tests.outputs import plant
from tests.outputs.plant import ODD_LABEL, ODD_UNITS, live_state
from tests.outputs.rig import Rig
from tests.support.processes import wait_for

CONFIGS = "homeassistant/+/+/+/config"


class Dashboard:
    """What Home Assistant would show, from the messages alone."""

    def __init__(self, broker):
        self.client = broker.client()

    def configs(self):
        latest = {message.topic: message.payload for message in self.client.raw(CONFIGS)}
        return {config["name"]: config for payload in latest.values() if payload and (config := json.loads(payload))}

    def state(self, name):
        latest = {message.topic: message.payload for message in self.client.raw("#")}
        if (config := self.configs().get(name)) is None or config["state_topic"] not in latest:
            return None
        if any(latest.get(each["topic"]) != b"online" for each in config["availability"]):
            return "unavailable"
        return jinja2.Template(config["value_template"]).render(value_json=json.loads(latest[config["state_topic"]]))

    def shows(self, expected):
        wait_for(lambda: {name: self.state(name) for name in expected} == expected, expected)


def gateway(broker, folder, extra=""):
    return Rig(
        HomeAssistantOutput, live_state(f"[mqtt]\nport = {broker.port}\n[home_assistant]\n{extra}", folder), broker
    )


@pytest.fixture
def dashboard(broker):
    return Dashboard(broker)


@pytest.fixture
def rig(broker, dashboard, tmp_path):
    with gateway(broker, tmp_path) as rig:
        wait_for(lambda: len(dashboard.configs()) == len(rig.output._configs))
        rig.post(plant.reading(), plant.odd_reading(), plant.forecast(), plant.estimate())
        rig.beat()
        yield rig


def test_readings_forecasts_estimates_and_alarms_show(rig, dashboard):
    dashboard.shows({"bearing": "61.5", "bearing time to limit": "539.0", "bearing outlook": "reaching-limit"})
    dashboard.shows({"bearing forecast": "71", "acid": "48.5", "acid high": "50.5", "bearing overheat alarm": "OFF"})
    assert dashboard.configs()["bearing"]["device_class"] == "temperature"
    rig.post(plant.alarm())  # with no beat: an alarm does not wait for the interval
    dashboard.shows({"bearing overheat alarm": "ON", "Active alarms": "1", "Latest alarm": "head.bearing has an alarm"})


def test_a_bad_value_is_unknown_and_a_dead_device_unavailable_but_for_its_alarms(rig, dashboard):
    rig.post(plant.reading(None))
    rig.beat(5)
    dashboard.shows({"bearing": "None", "bearing time to limit": "None", "rpm": "9000"})
    rig.post(plant.reading(None, None, faults.NO_REPLY), plant.alarm("sensor"))
    rig.live.clock.at += 5
    rig.post(plant.odd_reading())
    rig.beat()
    dashboard.shows({"bearing": "unavailable", "bearing sensor alarm": "ON", ODD_LABEL: "1.25"})


def test_a_users_name_is_only_ever_a_display_name(rig, dashboard):
    dashboard.shows({ODD_LABEL: "1.25"})
    configs = dashboard.configs()
    assert configs[ODD_LABEL]["unit_of_measurement"] == ODD_UNITS and "device_class" not in configs[ODD_LABEL]
    for config in configs.values():
        assert re.fullmatch(r"\{\{ value_json\.get\('\w+'\) \}\}", config["value_template"], re.ASCII)
    assert all(re.fullmatch(r"[\w/]+", message.topic, re.ASCII) for message in dashboard.client.raw(CONFIGS))
    assert len({config["unique_id"] for config in configs.values()}) == len(configs)


def test_names_that_clean_alike_get_different_ids_and_a_true_clash_is_refused(monkeypatch):
    names = [("主轴",), ("丝杠",), ("a b",), ("a_b",), ("A_b",), ("a", "b")]
    assert len({entities.make_id(*name) for name in names}) == len(names)
    monkeypatch.setattr(entities, "make_id", lambda *parts: parts[-1])
    with pytest.raises(UserError, match="get the same id"):
        HomeAssistantOutput(live_state("[home_assistant]\n"))


def test_all_is_announced_again_when_home_assistant_restarts(rig, dashboard):
    dashboard.shows({"bearing": "61.5"})
    count = len(dashboard.configs())
    dashboard.client.messages.clear()
    dashboard.client.publish("homeassistant/status", "online")
    wait_for(lambda: len(dashboard.configs()) == count)


def test_an_entity_that_left_the_config_is_removed_and_another_gateways_is_not(broker, dashboard, tmp_path):
    dashboard.client.publish("homeassistant/sensor/other/x/config", {"name": "not ours"}, retain=True)
    with gateway(broker, tmp_path, '[[device]]\nname = "old"\nsignal = [{ name = "gone", topic = "x" }]\n'):
        wait_for(lambda: "gone" in dashboard.configs())
    with gateway(broker, tmp_path):
        wait_for(lambda: "gone" not in dashboard.configs() and "chain bus alarm" in dashboard.configs())
    assert {"bearing", "not ours"} <= dashboard.configs().keys()
