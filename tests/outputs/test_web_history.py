"""The history and its incidents, from a real store."""

import json
import time
import urllib.error
import urllib.request

import numpy as np
import pytest
from msgspec.structs import replace

from edge_agent.core.errors import UserError
from edge_agent.outputs.web.history import HistoryQueries
from edge_agent.outputs.web.incidents import find_incidents
from edge_agent.outputs.web.output import WebOutput
from edge_agent.store.reading import overview
from tests.outputs.plant import BEARING, live_state, signal_state
from tests.outputs.rig import Rig
from tests.support import stored_history
from tests.support.processes import free_port, wait_for

DAY = 86400


def three_days(live, peak=99.0):
    """A reading a minute, with one peak and an hour's gap."""
    times = stored_history.recent(3 * 1440, 60)
    bearing = np.round(50 + np.random.default_rng(1).normal(0, 1, len(times)), 1)
    bearing[1000], bearing[2000:2060] = peak, np.nan
    stored_history.record(live.config, *stored_history.readings(times, bearing=bearing, rpm=np.full(len(times), 9000)))
    return times, bearing


def highs(series):
    return [cell[1] if isinstance(cell, tuple) else cell for cell in series.cells[BEARING]]


def transition(at, change, kind, occurrence, **fields):
    alarm = stored_history.alarm(at, change, kind, BEARING, **fields)
    return replace(alarm, id=occurrence if change == "raised" else alarm.id, occurrence=occurrence)


@pytest.mark.parametrize("span_s", [8 * 3600, 2 * DAY, 30 * DAY])
def test_each_step_of_any_span_has_the_extremes_of_its_readings(tmp_path, monkeypatch, span_s):
    monkeypatch.setattr(overview, "BATCHES_AT_ONCE", 3)
    times, bearing = three_days(live := live_state("", tmp_path))
    stored, since = HistoryQueries(live), times[2000] - span_s / 2
    assert stored.series({BEARING}, since, since + span_s).whole == (span_s < DAY)
    while stored.update_overview():
        pass
    series = stored.series({BEARING}, since, since + span_s)
    assert series.whole and list(series.cells) == [BEARING] and 280 < len(highs(series)) <= 481
    steps = (times - series.start) // series.step_s
    own = [bearing[(steps == step) & np.isfinite(bearing)] for step in range(len(highs(series)))]
    assert highs(series) == [max(values, default=None) for values in own]


def test_the_overview_is_made_again_when_it_is_damaged_or_of_another_history(tmp_path):
    three_days(live := live_state("", tmp_path))
    stored, span, folder = HistoryQueries(live), (time.time() - 4 * DAY, time.time()), live.config.gateway.state_dir
    stored.update_overview()
    for file in folder.glob("history.db*"):
        file.unlink()
    stored_history.record(live.config, *stored_history.readings(stored_history.recent(10), bearing=np.full(10, 20.0)))
    assert set(highs(stored.series({BEARING}, *span))) == {None, 20}
    (folder / overview.FILE).write_bytes(b"rubbish" * 1000)
    with pytest.raises(UserError, match="Try again"):
        stored.series({BEARING}, *span)
    assert set(highs(stored.series({BEARING}, *span))) == {None, 20}


def test_alarms_that_follow_closely_are_one_incident_and_a_failed_probe_is_its_own():
    transitions = [
        transition(0, "cleared", "overheat", "from before"),
        transition(10, "raised", "early-warning", "a"),
        transition(20, "acknowledged", "early-warning", "a", by="Night shift"),
        transition(30, "cleared", "early-warning", "a"),
        transition(80, "raised", "overheat", "b"),
        transition(90, "raised", "sensor", "c"),
        transition(500, "raised", "high-high", "d"),
        transition(510, "cleared", "high-high", "d"),
        transition(600, "cleared", "overheat", "b"),
        transition(700, "raised", "overheat", "e"),
    ]
    first, probe, last = find_incidents(transitions, lambda source: 60)
    assert (first.kinds, first.answered_by) == (["high-high", "overheat", "early-warning"], ["Night shift"])
    assert [one.timestamp() for one in (first.warned, first.reached, first.ended)] == [10, 80, 600]
    assert (probe.kinds, probe.ended, last.id, last.warned) == (["sensor"], None, "e", None)


def test_an_alarm_that_began_long_before_a_span_and_ended_long_after_it_is_listed_with_its_end(tmp_path):
    live, now = live_state("", tmp_path), round(time.time())
    days = {"over": (30, 25), "long": (20, 2), "later": (1, 0)}
    changes = ("raised", "cleared")
    stored_history.record(
        live.config,
        *(
            transition(now - DAY * ago, change, "sensor", name)
            for name, both in days.items()
            for ago, change in zip(both, changes, strict=True)
        ),
    )
    (found,) = HistoryQueries(live).incidents(now - 11 * DAY, now - 10 * DAY)["incidents"]
    assert (found.id, found.ended.timestamp()) == ("long", now - 2 * DAY)


def test_a_young_history_fills_its_charts_unless_a_span_is_chosen(tmp_path, browser):
    live, times = live_state(f'[web]\nlisten = "127.0.0.1:{free_port()}"\n', tmp_path), stored_history.recent(60)
    stored_history.record(live.config, *stored_history.readings(times, bearing=np.arange(60.0), rpm=np.zeros(60)))
    with Rig(WebOutput, live):
        browser.open(f"http://{live.config.web.listen}/#history")
        shown_s = wait_for(lambda: browser.evaluate("location.hash.split('last=')[1]"), "a shorter span", 60)
        assert float(shown_s) == pytest.approx(time.time() - times[0], abs=200)
        browser.shows("#history .note", "0 to 59 °C")
        browser.press("8 h")
        wait_for(lambda: browser.texts("#span [aria-current=true]") == ["8 h"])


def test_the_page_draws_a_span_zooms_into_it_and_leads_to_its_incident(tmp_path, browser):
    live = live_state(f'[web]\nlisten = "127.0.0.1:{free_port()}"\n', tmp_path)
    at, url = three_days(live)[0][1000], f"http://{live.config.web.listen}/"
    state = replace(signal_state(limits={"high": 90}, recipe="roughing"), time=stored_history.moment(at - DAY))
    stored_history.record(
        live.config, state, transition(at, "raised", "overheat", "a"), transition(at + 60, "cleared", "overheat", "a")
    )
    with Rig(WebOutput, live):
        browser.open(f"{url}#history")
        browser.press("7 days")
        browser.shows("#history .note", "to 99 °C")
        times = wait_for(lambda: browser.texts("#history > :first-child .time-tick"))
        assert len(set(times)) == len(times) > 2 and len(browser.texts("#history .span.alarm")) == 1

        box = browser.evaluate("document.querySelector('#history svg').getBoundingClientRect().toJSON()")
        for kind, x in (("mousePressed", box["right"] - 60), ("mouseReleased", box["right"] - 20)):
            browser.call("Input.dispatchMouseEvent", type=kind, x=x, y=box["y"] + 50, button="left", clickCount=1)
        wait_for(
            lambda: "since=" in browser.evaluate("location.hash") and "99" not in browser.texts("#history .note")[0]
        )

        browser.press("Incidents", "nav")
        browser.shows("#incident-rows td", "Above its limit, with no warning before")
        browser.press(":", "#incident-rows")
        browser.shows("#incident-outcome", "to 99 °C")
        assert browser.texts("#incident-answers") == ["Nobody."] and "roughing" in browser.texts("#incident-title")[0]
        browser.shows("#incident .limit-label", "high 90 °C")  # as it was then

        for query, status in (
            ("series?since=5&until=5", 400),
            ("series?since=nan&until=9", 400),
            ("incidents", 400),
            ("series?since=0&until=1e300", 400),
            ("incident?signal=a&id=b&began=5", 404),
        ):
            with pytest.raises(urllib.error.HTTPError, match=str(status)):
                urllib.request.urlopen(url + query)
        with urllib.request.urlopen(f"{url}series?since=0&until=8e9") as reply:
            assert json.load(reply)["whole"]
