"""Jumps, recipes and formulas in a real daemon."""

from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp

PRESS = """
[[bus]]
name = "line"
tcp = "{}"
timeout = "5s"
[[device]]
name = "press"
bus = "line"
poll = "1h"
signal = [{{ name = "die", address = 0, units = "°C", high = 200 }}, {{ name = "mould", address = 1 }}]
[[device]]
name = "calc"
signal = [{{ name = "twice", formula = "2 * press.die" }}]
[[recipe]]
name = "small"
when = {{ signal = "press.mould", equals = 8412 }}
limits."press.die" = {{ high = 80 }}
"""


def test_a_first_reading_past_a_recipes_limit_is_read_again_without_waiting_for_a_poll(site):
    client = site.broker.client()
    with serve_tcp(Slaves({1: {0: 85, 1: 8412}}, "tcp")) as endpoint:
        site.write(PRESS.format(endpoint))
        site.start()
        assert client.wait("edge/t/alarm/press.die/overheat")["message"] == "press.die is 85 °C; its limit is 80 °C"
        assert client.wait("edge/t/readings/press")["values"]["die"] is None
        assert client.wait("edge/t/state/press.die")["recipe"] == "small"
        client.wait("edge/t/readings/calc", lambda reading: reading["values"] == {"twice": 170})
