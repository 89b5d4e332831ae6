"""The page in a real browser. Few tests, as each starts one."""

import pytest

from edge_agent.outputs.web.output import Page
from tests.outputs import plant
from tests.outputs.browser import Browser
from tests.outputs.plant import ODD, ODD_UNITS, live_state
from tests.outputs.rig import Rig
from tests.support.processes import free_port, wait_for

TOKEN = "0123456789abcdef"
COLOURED = """[...document.querySelectorAll('body *')].filter((element) => element.checkVisibility()).some((element) =>
    ['color', 'backgroundColor', 'stroke', 'fill'].some((key) =>
        new Set(getComputedStyle(element)[key].match(/\\d+/g)?.slice(0, 3)).size > 1))"""


@pytest.mark.timeout(300)
def test_the_page_from_sign_in_through_an_alarm_to_a_lost_gateway(tmp_path, broker):
    (tmp_path / "token").write_text(TOKEN)
    live = live_state(
        f'[mqtt]\nport = {broker.port}\n[web]\nlisten = "127.0.0.1:{free_port()}"\ntoken_file = "token"\n', tmp_path
    )
    url = f"http://{live.config.web.listen}/"
    with Browser(tmp_path / "browser") as browser, Rig(Page, live, broker) as rig:

        def shows(selector, text):
            wait_for(lambda: text in browser.texts(selector), f"{text!r} in {selector}", 60)

        def is_stale():
            return browser.evaluate("document.getElementById('stale').checkVisibility()")

        rig.post(plant.reading(), plant.odd_reading(), plant.forecast(None), plant.estimate(), plant.health())
        rig.beat()
        browser.resize(360, 740)
        browser.open(url)
        shows("button", "Open the page")
        browser.evaluate(f"document.forms[0].token.value = '{TOKEN}'; document.forms[0].submit()")

        shows(".outlook", "Safe")
        assert browser.evaluate("location.href") == url
        shows(".value", "61.5")
        shows(".units", ODD_UNITS)
        assert ODD in browser.texts(".name") and ODD in browser.texts("#models td")
        assert browser.evaluate(COLOURED) is False
        assert browser.evaluate("document.documentElement.scrollWidth") == 360
        assert browser.evaluate(
            "['forecast', 'band', 'limit'].every(c => document.querySelector('.' + c).getBBox().width)"
        )

        rig.post(plant.forecast(545), plant.alarm("early-warning"), plant.alarm("sensor", ODD))
        rig.beat()
        shows(".warning .outlook", "9 min")
        assert browser.evaluate("document.querySelector('.trend').getBBox().width")
        shows("#summary", "2 alarms")
        assert browser.evaluate(COLOURED) is True
        assert browser.evaluate("document.querySelectorAll('b, i').length") == 0

        live.clock.at += 60  # the server answers, but the pipeline has stopped
        wait_for(lambda: "stopped working" in browser.texts("#stale")[0])
        assert is_stale() and set(browser.texts(".value")) == {"—"}

        rig.stop()
        rig.start()  # as in a reload
        rig.beat()
        rig.post(plant.reading(64.5))
        rig.beat()
        shows(".value", "64.5")
        wait_for(lambda: is_stale() is False)

        rig.stop()
        wait_for(is_stale)
        assert set(browser.texts(".value")) == {"—"} and browser.texts("#summary") == ["Alarms unknown"]
        rig.start()

    asked = [event["params"]["request"]["url"] for event in browser.events if "request" in event.get("params", {})]
    assert asked and all(address.startswith((url, "data:")) for address in asked)
    assert not [event for event in browser.events if event.get("method") == "Runtime.exceptionThrown"]
