"""The live page in a real browser."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from edge_agent.core import faults
from edge_agent.core.events import Advice
from edge_agent.outputs.web.output import WebOutput
from tests.outputs import plant
from tests.outputs.plant import ACID, BEARING, ODD, ODD_UNITS, live_state
from tests.outputs.rig import Rig
from tests.support.processes import free_port, wait_for

TOKEN = "0123456789abcdef"
VISIBLE = "[...document.querySelectorAll('body *')].filter((element) => element.checkVisibility())"
COLOURED = f"""{VISIBLE}.some((element) => ['color', 'backgroundColor', 'stroke', 'fill'].some((key) =>
    new Set(getComputedStyle(element)[key].match(/\\d+/g)?.slice(0, 3)).size > 1))"""
WRITTEN = f"{VISIBLE}.filter((one) => [...one.childNodes].some((node) => node.nodeType == 3 && node.data.trim()))"
CUT_OR_SQUEEZED = f"""{WRITTEN}.filter((element) => {{
    const box = element.getBoundingClientRect();
    return box.left < 0 || box.right > 360 || (box.width < 30 && box.height > 40);
}}).map((element) => element.textContent)"""
LEAST_CONTRAST = f"""Math.min(...{WRITTEN}.map((element) => {{
    const luminance = (colour) => colour.match(/\\d+/g).slice(0, 3).reduce((sum, part, index) =>
        sum + [0.2126, 0.7152, 0.0722][index] * ((part / 255 + 0.055) / 1.055) ** 2.4, 0.05);
    let behind = element;
    while (getComputedStyle(behind).backgroundColor == 'rgba(0, 0, 0, 0)') behind = behind.parentElement;
    const ink = getComputedStyle(element)[element instanceof SVGElement ? 'fill' : 'color'];
    const ratio = luminance(ink) / luminance(getComputedStyle(behind).backgroundColor);
    return Math.max(ratio, 1 / ratio);
}}))"""


def serving(folder, keys="", broker=None):
    mqtt = f"[mqtt]\nport = {broker.port if broker else free_port()}\n"
    return Rig(WebOutput, live_state(f'{mqtt}[web]\nlisten = "127.0.0.1:{free_port()}"\n{keys}\n', folder), broker)


def url_of(rig):
    return f"http://{rig.live.config.web.listen}/"


@pytest.fixture
def rig(tmp_path):
    with serving(tmp_path, "commands = true") as rig:
        yield rig


def look(browser, rig, *events):
    rig.post(plant.reading(), plant.odd_reading(), plant.forecast(None), plant.estimate(), plant.health(), *events)
    rig.beat()
    browser.open(url_of(rig))
    wait_for(lambda: browser.texts(".time-tick"), "the charts", 60)


def test_the_page_is_grey_until_an_alarm_and_blank_when_the_gateway_is_lost(tmp_path, browser, broker):
    def is_stale():
        return browser.evaluate("document.getElementById('stale').checkVisibility()")

    with serving(tmp_path, broker=broker) as rig:
        look(browser, rig)
        browser.shows("#process", "Broker connected")
        assert {"Safe", "61.5", ODD_UNITS, ODD} <= set(browser.texts(".outlook, .value, .units, #models td"))
        assert browser.evaluate(COLOURED) is False
        assert browser.evaluate(
            "['forecast', 'band', 'limit'].every(c => document.querySelector('.' + c).getBBox().width)"
        )

        broker.stop()
        rig.post(plant.forecast(545), plant.alarm("early-warning"), plant.alarm("sensor", ODD))
        wait_for(lambda: rig.beat(0.3) or "broker is not connected" in browser.texts("#notice")[0])
        assert browser.evaluate("document.getElementById('notice').getBoundingClientRect().top") < 100
        assert browser.texts("#summary") == ["2 alarms"] and browser.evaluate(COLOURED) is True
        assert browser.evaluate("document.querySelectorAll('b, i').length") == 0
        assert browser.evaluate(f"{VISIBLE}.filter((element) => element.tagName == 'BUTTON').length") == 0

        rig.live.clock.at += 60  # the server answers, but the pipeline has stopped
        browser.shows("#stale", "stopped working")
        assert is_stale() and set(browser.texts(".value")) == {"—"}

        rig.stop()
        rig.start()  # as in a reload
        rig.beat()
        rig.post(plant.reading(64.5))
        rig.beat()
        browser.shows(".value", "64.5")
        wait_for(lambda: is_stale() is False)

    browser.evaluate("{ const now = Date.now; Date.now = () => now() + 6000; }")  # spares the wait
    wait_for(is_stale)
    assert set(browser.texts(".value")) == {"—"} and browser.texts("#summary") == ["Alarms unknown"]
    asked = [event["params"]["request"]["url"] for event in browser.events if "request" in event.get("params", {})]
    assert asked and all(address.startswith((url_of(rig), "data:")) for address in asked)


def test_warnings_count_down_most_urgent_first_with_their_advice_and_cause(browser, rig):
    advised = replace(plant.forecast(545), advice=Advice("head.rpm", 7500), cause="head.rpm rose to 9000")
    warnings = plant.alarm("early-warning", ODD), plant.alarm("early-warning"), plant.alarm("disk", "gateway")
    look(browser, rig, advised, replace(plant.forecast(63, ODD), limit=5), *warnings)
    assert browser.texts(".message") == [
        f"{ODD} reaches 5 {ODD_UNITS} in 1 min 2 s",
        "head.bearing reaches 70 °C in 9 min 4 s",
        "gateway has an alarm",
    ]
    assert browser.texts("#watched .name") == [ODD, BEARING, ACID]
    assert browser.texts(".action")[1] == "Hold head.rpm at 7500 or less."
    assert "head.rpm rose to 9000" in browser.texts(".remarks")[1]
    rig.beat(3)
    browser.shows(".message", "in 9 min 1 s")


def test_a_warning_that_stands_without_a_time_shows_none(browser, rig):
    look(browser, rig, replace(plant.forecast(None), outlook="reaching-limit"), plant.alarm("early-warning"))
    assert browser.texts(".message") == ["head.bearing is 61.5 °C; the limit is 70 °C"]
    assert browser.texts(".outlook, .outlook-note")[:2] == ["At risk", "the warning for 70 °C still stands"]


def test_an_estimate_goes_with_the_bus(browser, rig):
    look(browser, rig, plant.reading(None, None, faults.BUS_DOWN))
    assert (browser.texts(".value")[2], browser.texts(".value-note")[2]) == ("—", "head.rpm: bus down")


def test_a_shelved_overheat_is_still_over_its_limit(browser, rig):
    shelved = replace(plant.alarm(change="shelved"), shelved_until=datetime.now(UTC) + timedelta(hours=1))
    look(browser, rig, plant.reading(75), shelved)
    assert browser.texts("article.alarm .outlook, article.alarm .outlook-note") == ["Too high", "limit 70 °C"]
    assert "shelved until" in browser.texts(".remarks")[0] and browser.texts("#summary") == ["No alarms, 1 shelved"]


def test_a_card_shows_watch_its_recipe_a_machine_that_is_off_and_an_uncertain_estimate(browser, rig):
    states = plant.signal_state(limits={"high": 72}, recipe="mould 8412"), plant.signal_state(ODD, off=True)
    watch = replace(plant.forecast(None), outlook="watch", limit=72)
    look(browser, rig, *states, watch, replace(plant.estimate(), quality="uncertain", caution="lab values are overdue"))
    assert browser.texts("#watched .outlook") == ["Watch", "Off", "Uncertain"]
    assert browser.texts(".limit-label") == ["high 72 °C"] and "mould 8412" in browser.texts(".source")[0]
    assert browser.texts(".outlook-note")[2] == "lab values are overdue"


@pytest.mark.parametrize("how", ["address", "form"])
def test_a_wrong_token_gets_a_message_and_no_token_stays_in_the_address(tmp_path, browser, how):
    def sign_in(token):
        if how == "address":
            return browser.open(f"{url_of(rig)}?token={token}")
        browser.shows("button", "Open the page")
        browser.fill("form", token=token)
        return browser.press("Open the page")

    (tmp_path / "token").write_text(TOKEN)
    with serving(tmp_path, 'token_file = "token"') as rig:
        browser.open(url_of(rig))
        sign_in("not-the-token-at-all")
        browser.shows(".reply", "That is not the token")
        wait_for(lambda: browser.evaluate("location.href") == url_of(rig))
        sign_in(TOKEN)
        browser.shows(".name", BEARING)
        assert browser.evaluate("location.href") == url_of(rig)


@pytest.mark.parametrize(("history", "oldest"), [("24h", "−24 h"), ("5m", "−5 min")])
def test_a_chart_goes_as_far_back_as_asked_with_distinct_labels_and_its_units(tmp_path, browser, history, oldest):
    with serving(tmp_path, f'history = "{history}"') as rig:
        browser.resize(2400, 900)
        look(browser, rig)
        times, values = (browser.texts(f"#watched > :first-child .{axis}-tick") for axis in ("time", "value"))
    assert {oldest, "now", "+10 min"} <= set(times) and browser.texts(".axis-units")[0] == "°C"
    assert len(set(times)) == len(times) > 3 and len(set(values)) == len(values) > 2


def test_on_a_phone_nothing_is_cut_off_and_all_can_be_read_by_day_and_by_night(browser, rig):
    answered = replace(plant.alarm("early-warning", change="acknowledged"), by="Night shift", note="Feed reduced")
    quiet = plant.alarm("sensor", "head.rpm", "cleared")
    browser.resize(360, 3000)
    look(browser, rig, answered, quiet, plant.alarm("overheat", ODD), plant.alarm("bus", "chain"))
    assert browser.texts("#buses td") and browser.texts("#models td") and browser.texts("#quiet td")
    assert browser.evaluate(CUT_OR_SQUEEZED) == []
    for scheme in ("light", "dark"):
        browser.colour_scheme(scheme)
        assert browser.evaluate(LEAST_CONTRAST) >= 4.5
