"""What one live state looks like in each output that has names for things."""

import asyncio
import struct

from msgspec.structs import replace

from edge_agent.core.events import Advice
from edge_agent.outputs.home_assistant.entities import Inventory
from edge_agent.outputs.modbus_server.blocks import RegisterBlocks
from edge_agent.outputs.notify.wording import compose
from edge_agent.outputs.sparkplug.tags import node_tags
from edge_agent.outputs.web.metrics import render_metrics
from tests.outputs import plant
from tests.outputs.plant import ACID, BEARING, ODD

TABLES = """
[home_assistant]
[[recipe]]
name = "roughing"
when = { signal = "head.rpm", equals = 9000 }
limits."head.bearing" = { high = 72 }
[[device]]
name = "meter"
signal = [{ name = "used", topic = "t", units = "kWh" }]
"""


def test_watch_advice_recipes_off_and_uncertain_estimates_reach_them_all(monkeypatch):
    keys = 'high = 70, drivers = ["head.rpm"], advise = "head.rpm", off_when = { signal = "head.rpm", equals = 0 }'
    monkeypatch.setattr(plant, "PLANT", plant.PLANT.replace("high = 70", keys))
    live = plant.live_state(TABLES)
    for event in (
        plant.reading(),
        plant.odd_reading(),
        replace(plant.forecast(None, ODD), outlook="watch"),
        replace(plant.forecast(), advice=Advice("head.rpm", 7500)),
        replace(plant.estimate(), quality="uncertain", caution="lab values are overdue"),
        plant.signal_state(limits={"high": 72}, recipe="roughing", off=True),
        plant.alarm(),
    ):
        live.update(event)

    entities = {one.name: one for group in Inventory(live).groups.values() for one in group.entities.values()}
    assert {name: entity.state(live.clock()) for name, entity in entities.items()}.items() >= {
        (f"{plant.ODD_LABEL} outlook", "watch"),
        ("bearing advice", "Hold head.rpm at 7500 or less"),
        ("bearing recipe", "roughing"),
        ("bearing machine", "OFF"),
        ("acid quality", "uncertain"),
        ("What to do", "head.bearing: Reduce the load, and check cooling and lubrication."),
    }
    assert "watch" in entities["bearing outlook"].options["options"]
    assert entities["used"].options.items() >= {("device_class", "energy"), ("state_class", "total_increasing")}

    assert {(tag[0], tag[2]) for name in (BEARING, ODD, ACID) for tag in node_tags(live, name, live.clock())} >= {
        (f"Forecasts/{plant.ODD_DEVICE}/{plant.ODD_LABEL}/Outlook", "watch"),
        ("States/head/bearing/Recipe", "roughing"),
        ("States/head/bearing/Off", True),
        ("Estimates/bath/acid/Quality", "uncertain"),
    }

    metrics = asyncio.run(render_metrics(live)).decode()
    for line in (
        'outlook="watch"} 1',
        'advice{signal="head.bearing",driver="head.rpm"} 7500',
        'recipe{signal="head.bearing",recipe="roughing"} 1',
        'limit{signal="head.bearing",level="high"} 72',
        'machine_off{signal="head.bearing"} 1',
        'estimate_uncertain{signal="bath.acid",units="g/L"} 1',
        'alarm_unacknowledged{source="head.bearing",kind="overheat"} 1',
    ):
        assert line in metrics


def test_a_warning_that_stands_without_a_time_gives_none_in_any_of_them():
    live, warning = plant.live_state(TABLES), plant.alarm("early-warning")
    for event in plant.reading(), replace(plant.forecast(None), outlook="reaching-limit"), warning:
        live.update(event)
    at = live.clock()

    states = {one.name: one.state(at) for group in Inventory(live).groups.values() for one in group.entities.values()}
    assert (states["bearing outlook"], states["bearing time to limit"]) == ("reaching-limit", None)
    assert {tag[0]: tag[2] for tag in node_tags(live, BEARING, at)}["Forecasts/head/bearing/Time to limit"] is None
    assert struct.unpack(">16H", RegisterBlocks(live, False).point(BEARING, at))[5:7] == (2, 65535)
    metrics = asyncio.run(render_metrics(live)).decode()
    assert 'outlook="reaching-limit"} 1' in metrics and "time_to_limit_seconds{" not in metrics
    body = compose(live, live.standing(), 0).body
    assert "Limit: 70 °C" in body and "Time left" not in body
