"""Hold the discovery payloads against Home Assistant's own schemas and template engine. No server is needed.

Usage: python scripts/check_home_assistant.py PYTHON
where PYTHON is an interpreter that has `homeassistant` and `paho-mqtt` installed (Python 3.14, about 1 GB).
"""

import asyncio
import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any


def make_cases() -> list[dict[str, Any]]:
    """Each entity of a plant with awkward names and every unit that gets a class, before and after its data."""
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from edge_agent.outputs.home_assistant.entities import CLASS_OF_UNIT, Inventory
    from tests.outputs import plant

    units = ", ".join(f'{{ name = "in {unit}", units = "{unit}", topic = "t" }}' for unit in CLASS_OF_UNIT)
    live = plant.live_state(f'[home_assistant]\n[[device]]\nname = "units"\nsignal = [{units}]\n')
    inventory, cases = Inventory(live), []
    for events in ((), (plant.reading(), plant.odd_reading(), plant.forecast(), plant.estimate(), plant.alarm())):
        for event in events:
            live.update(event)
        cases += [
            {
                "topic": inventory.config_topic(id_, entity),
                "config": json.loads(inventory.config(owner, id_)),
                "state": group.state(live.clock()).decode(),
                "expected": str(entity.state(live.clock())),
            }
            for owner, group in inventory.groups.items()
            for id_, entity in group.entities.items()
        ]
    return cases


async def judge(cases: list[dict[str, Any]], folder: str) -> None:
    from homeassistant.components.mqtt.discovery import TOPIC_MATCHER
    from homeassistant.components.mqtt.models import MqttValueTemplate
    from homeassistant.components.mqtt.schemas import MQTT_ORIGIN_INFO_SCHEMA
    from homeassistant.components.sensor.const import DEVICE_CLASS_STATE_CLASSES, DEVICE_CLASS_UNITS
    from homeassistant.const import __version__
    from homeassistant.core import HomeAssistant

    hass = HomeAssistant(folder)
    for case in cases:
        match = TOPIC_MATCHER.fullmatch(case["topic"].partition("/")[2])
        assert match, case["topic"]
        sent = case["config"]
        config = importlib.import_module(f"homeassistant.components.mqtt.{match['component']}").DISCOVERY_SCHEMA(sent)
        MQTT_ORIGIN_INFO_SCHEMA(sent["origin"])
        assert sent.keys() <= config.keys(), f"silently dropped: {sent.keys() - config.keys()}"
        assert config["name"] == sent["name"]
        if "device_class" in config and "unit_of_measurement" in config:
            assert config["unit_of_measurement"] in DEVICE_CLASS_UNITS[config["device_class"]], sent
            assert config.get("state_class") in {None, *DEVICE_CLASS_STATE_CLASSES[config["device_class"]]}, sent
        config["value_template"].hass = hass
        shown = MqttValueTemplate(config["value_template"]).async_render_with_possible_json_value(case["state"])
        assert shown == case["expected"], (sent["name"], shown)
    print(f"Home Assistant {__version__} accepts {len({case['topic'] for case in cases})} entities and their states")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if sys.argv[1] == "--judge":
        with tempfile.TemporaryDirectory() as scratch:
            asyncio.run(judge(json.load(sys.stdin), scratch))
    else:
        cases = json.dumps(make_cases())
        sys.exit(subprocess.run([sys.argv[1], __file__, "--judge"], input=cases, text=True).returncode)
