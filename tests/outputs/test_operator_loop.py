"""A simulated overheat through a notification, an escalation, an answer in a browser, the incident and `review`."""

import json
import math
import subprocess
import time

import pytest

from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from tests.support.processes import AGENT, free_port, wait_for
from tests.support.servers.inboxes import MailServer, Webhook

CONFIG = """
[web]
listen = "127.0.0.1:{port}"
commands = true
[warnings]
horizon = "8s"
[[notify]]
url_file = "shift.url"
[[notify]]
url_file = "supervisor.url"
after = "1s"
kinds = ["overheat"]
[[bus]]
name = "line"
tcp = "{slaves}"
timeout = "10s"
[[device]]
name = "head"
bus = "line"
poll = "0.1s"
signal = [
    {{ name = "bearing", address = 0, scale = 0.01, units = "°C", high = 70, drivers = ["head.load"] }},
    {{ name = "load", address = 1, units = "%" }},
]
"""


class Spindle:
    """It runs steadily until its load jumps. Then it heats by 2 K a second, to well above its limit."""

    loaded_at = math.inf

    def __call__(self, read):
        now = time.monotonic()
        heat = min(45 + 2 * max(now - self.loaded_at, 0), 76) + 0.05 * math.sin(7 * now)
        return [round(100 * heat), 95 if now > self.loaded_at else 40][read.address :][: read.quantity]


@pytest.mark.slow
def test_an_overheat_is_notified_escalated_answered_shown_and_reviewed(site, browser, tmp_path):
    port, spindle = free_port(), Spindle()
    with Webhook() as shift, MailServer() as supervisor, serve_tcp(Slaves({1: spindle}, "tcp")) as slaves:
        (tmp_path / "shift.url").write_text(shift.url)
        (tmp_path / "supervisor.url").write_text(supervisor.url)
        site.write(CONFIG.format(port=port, slaves=slaves))
        site.start()
        wait_for(lambda: "serving the live page" in site.process.log.read_text())
        browser.open(f"http://127.0.0.1:{port}/")
        browser.shows(".outlook", "Safe")
        spindle.loaded_at = time.monotonic()

        title, body = wait_for(lambda: shift.messages, "the shift's notification", 60)[0]
        assert title == "t: early-warning on head.bearing" and "Limit: 70 °C" in body
        title, _ = wait_for(lambda: supervisor.messages, "the escalation", 60)[0]
        assert title == "t: overheat on head.bearing, unacknowledged after 1 s"

        browser.press("Acknowledge", "#alarms .alarm")
        browser.fill("#answer", by="Supervisor", note="Feed reduced")
        browser.press("Acknowledge", "#answer")
        browser.shows("#alarms .alarm", "acknowledged by Supervisor")

        browser.press("Incidents", "nav")
        browser.shows("#incident-rows td", "Supervisor")
        browser.press(":", "#incident-rows")
        browser.shows("#incident-forecast", "builtin expected 70 °C in")
        browser.shows("#incident-outcome", "after the warning")
        browser.shows("#incident-answers", "Feed reduced")
        assert browser.texts("#incident .name") == ["head.bearing", "head.load"]
        wait_for(lambda: browser.evaluate("document.querySelector('#incident .forecast').getBBox().width"))

        review = subprocess.run([*AGENT, "review", "--config", site.file, "--json"], capture_output=True, check=True)
    card = json.loads(review.stdout)
    assert (card["warnings"], card["overheats"], card["warned"]) == (1, 1, 1)
    assert {one["kind"]: one["acknowledged"] for one in card["alarms"]}["overheat"] == 1
    assert len(supervisor.messages) == 1
