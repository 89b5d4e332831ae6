"""Answers from a real browser to the real daemon."""

import contextlib
import http.client
import http.server
import json
import threading

import pytest

from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from tests.support.models import handmade
from tests.support.processes import free_port, wait_for

SHELVE = json.dumps({"signal": "head.bearing", "kind": "overheat", "duration_s": 60})
NOTE = '<b>fan</b> "on"; =1+1'


@pytest.fixture
def port(site, tmp_path):
    """Of the page of a gateway whose bearing is too hot, and which estimates heat as half of the load."""
    port = free_port()
    handmade(tmp_path / "bath", steps=0, gain=0.5, step_s=0.2, window=2)
    with serve_tcp(Slaves({1: {0: 75, 1: 80}}, "tcp")) as slaves:
        site.write(f"""
[web]
listen = "127.0.0.1:{port}"
commands = true
[[bus]]
name = "line"
tcp = "{slaves}"
timeout = "10s"
[[device]]
name = "head"
bus = "line"
poll = "0.1s"
signal = [{{ name = "bearing", address = 0, high = 70 }}, {{ name = "load", address = 1 }}]
[[model]]
path = "bath"
""")
        site.start()
        wait_for(lambda: "serving the live page" in site.process.log.read_text())
        yield port


def post(port, verb, body, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("POST", f"/command/{verb}", body, {"Content-Type": "application/json"} | headers)
        return connection.getresponse().status


def test_an_alarm_is_answered_with_a_name_and_a_note_but_not_by_another_site(port, broker, browser):
    client = broker.client("edge/t/events")
    other = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), http.server.BaseHTTPRequestHandler
    )  # serves an error page
    threading.Thread(target=other.serve_forever, args=(0.01,), daemon=True).start()
    browser.open(f"http://127.0.0.1:{other.server_port}/")
    browser.shows("h1", "Error")
    browser.evaluate(f"""Promise.allSettled(['cors', 'no-cors'].map((mode) =>
        fetch('http://127.0.0.1:{port}/command/shelve', {{method: 'POST', mode, credentials: 'include',
            headers: {{'Content-Type': 'application/json'}}, body: {json.dumps(SHELVE)}}})
    )).then((outcomes) => document.title = outcomes.map((one) => one.status))""")
    browser.shows("title", "rejected,fulfilled")  # the second one does arrive
    other.shutdown()
    other.server_close()
    for header in ({"Origin": "http://example.com"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert post(port, "shelve", SHELVE, **header) == 403
    assert (post(port, "reset-baseline", "{}"), post(port, "shelve", " " * 9000)) == (404, 413)

    browser.open(f"http://127.0.0.1:{port}/")
    browser.press("Acknowledge", "#alarms")
    browser.fill("#answer", by="Night shift", note=NOTE)
    browser.press("Acknowledge", "#answer")
    browser.shows(".status", f"acknowledged by Night shift: {NOTE}")
    browser.press("Shelve", "#alarms")
    browser.press("Shelve", "#answer")  # the name is remembered
    browser.press("Unshelve", "#quiet")
    browser.press("Unshelve", "#answer")
    client.wait("edge/t/events", lambda alarm: alarm["change"] == "unshelved")
    assert [
        (one["change"], one["by"], one["note"]) for one in client.payloads("#") if one["by"] or one["shelved_until"]
    ] == [
        ("acknowledged", "Night shift", NOTE),
        ("shelved", "Night shift", None),
        ("unshelved", "Night shift", None),
    ]


def test_a_mistyped_lab_value_is_held_and_one_that_was_used_can_be_corrected_or_taken_back(port, browser):
    def enter(value, button="Enter"):
        browser.fill("#lab", value=value, by="Lab")
        browser.press(button, "#lab")

    browser.open(f"http://127.0.0.1:{port}/")
    browser.shows(".value", "40")
    browser.press("Enter a lab value")
    enter("504")
    browser.press("Discard", "#lab")
    wait_for(lambda: browser.evaluate("document.querySelector('#lab [name=value]').value") == "")
    enter("405")
    browser.press("It is right", "#lab")  # offered only for a value that is held
    browser.shows("#lab-values td", "405 °C")
    browser.press("Correct", "#lab")
    enter("40.5")
    browser.shows("#lab-values td", "40.5 °C")
    assert len(browser.texts("#lab-values tr")) == 1
    browser.press("Take back", "#lab")
    wait_for(lambda: not browser.texts("#lab-values tr"))
