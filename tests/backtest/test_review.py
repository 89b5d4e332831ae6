import json
import os

import numpy as np
import pytest
from msgspec.structs import replace

from edge_agent.cli.main import main
from edge_agent.core.events import Forecast, SignalState
from tests.support import stored_history
from tests.support.configs import config_from
from tests.support.rigs.builtin import device

SIGNALS = {"heat": 'high = 70\nunits = "°C"\ndrivers = ["m.load"]', "load": "", "quiet": "high = 70"}
CONFIG = '[gateway]\nname = "cell-4"\nstate_dir = "state"\n' + device(SIGNALS, 10)
TIMES = stored_history.recent(3600)
T = TIMES - TIMES[0]
# It passes 70 at 6000, 12000 and 30000, and comes close at 18000 and 24000. The load is eased at 18000.
PEAKS = {6000: 80, 12000: 90, 18000: 68, 24000: 68, 30000: 75}
HEAT = 40 + sum(
    np.interp(T - at, [-900, 0, 200, 400, 900], [0, min(peak, 70) - 40, peak - 40, min(peak, 69) - 40, 0])
    for at, peak in PEAKS.items()
)
LOAD = np.where((T > 17900) & (T < 19000), 20, 80)


def stood(kind, start, end, acknowledged=None, signal="m.heat"):
    changes = {start: "raised", acknowledged: "acknowledged", end: "cleared"}
    alarms = (
        stored_history.alarm(TIMES[0] + at, change, kind, signal) for at, change in changes.items() if at is not None
    )
    return [replace(alarm, occurrence=f"{kind}-{start}") for alarm in alarms]


EVENTS = [
    *stood("early-warning", 5600, 6400, acknowledged=5640),
    *stood("overheat", 6000, 6400),
    *stood("overheat", 12000, 12400, acknowledged=12300),
    *stood("early-warning", 17800, 18400, acknowledged=17820),
    *stood("early-warning", 23800, 24400),
    *stood("sensor", 26000, 26300, signal="m.quiet"),
    *stood("sensor", 27000, 27100, signal="m.quiet"),
    stored_history.alarm(
        TIMES[0] + 29000, "shelved", "overheat", "m.heat", shelved_until=stored_history.moment(TIMES[0] + 32000)
    ),
    stored_history.alarm(TIMES[0] + 32000, "unshelved", "overheat", "m.heat"),
]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    (folder / "agent.toml").write_text(CONFIG)
    readings = stored_history.readings(TIMES, "m", heat=HEAT, load=LOAD, quiet=np.full(len(T), 30))
    stored_history.record(config_from(CONFIG, folder), *sorted([*readings, *EVENTS], key=lambda event: event.time))
    return folder


@pytest.fixture
def review(gateway, capsys, monkeypatch):
    def run(*options, folder=gateway):
        return main(["review", "--config", str(folder / "agent.toml"), *map(str, options)]), *capsys.readouterr()

    run.niced = []
    monkeypatch.setattr(os, "nice", run.niced.append)
    return run


def test_the_scorecard_counts_what_happened(review):
    card = json.loads(review("--json")[1])
    counts = "overheats", "crossings", "warned", "warned_early", "warnings", "true_warnings", "false_warnings", "eased"
    assert [card[name] for name in counts] == [3, 3, 1, 1, 3, 1, 2, 1]  # one of the overheats was shelved
    assert card["median_lead_s"] == pytest.approx(400, abs=1)
    assert [(each["signal"], each["overheats"]) for each in card["signals"]] == [("m.heat", 3), ("m.quiet", 0)]
    assert card["outages"] == [{"source": "m.quiet", "kind": "sensor", "count": 2, "total_s": 400, "longest_s": 300}]
    answers = {
        each["kind"]: (each["raised"], each["acknowledged"], each["median_acknowledge_s"]) for each in card["alarms"]
    }
    assert answers == {"overheat": (2, 1, 300), "early-warning": (3, 2, 30), "sensor": (2, 0, None)}
    assert list(card["rules"]) == ["Early warning", "Lowered threshold", "Slope rule"]
    assert card["rules"]["Lowered threshold"]["warned"] == 3


def test_only_the_span_asked_for_counts(review):
    since, until = (stored_history.moment(TIMES[0] + at).isoformat() for at in (9000, 20000))
    card = json.loads(review("--json", "--since", since, "--until", until)[1])
    assert (card["overheats"], card["warned"], card["warnings"], card["outages"]) == (1, 0, 1, [])


def test_the_text_and_the_page_say_the_same_in_the_zone_given(review, tmp_path):
    code, out, _ = review("--report", tmp_path / "r.html", "--timezone", "Asia/Tokyo")
    page = (tmp_path / "r.html").read_text()
    assert code == 0
    for report in (out, page):
        assert "Warned of 1 of 3 crossings, with a median lead of 7 min; 2 false warnings." in report
        assert all(words in report for words in ("Review of cell-4", "Asia/Tokyo", "Slope rule", "load was eased"))
    worst = stored_history.moment(TIMES[0] + 12000 + 9 * 3600)
    assert f"The worst miss began at {worst:%Y-%m-%d %H:%M:%S} and reached 90 °C" in page


def test_it_yields_to_the_daemon_and_changes_nothing(review, gateway):
    before = (gateway / "state" / "history.db").read_bytes()
    assert review()[0] == 0
    assert review.niced == [19]
    assert (gateway / "state" / "history.db").read_bytes() == before


def test_a_signal_that_has_left_the_config_keeps_its_overheats(review, gateway, tmp_path):
    (tmp_path / "agent.toml").write_text(
        f'[gateway]\nname = "t"\nstate_dir = "{gateway}/state"\n' + device({"new": ""})
    )
    card = json.loads(review("--json", "--report", tmp_path / "r.html", folder=tmp_path)[1])
    assert (card["overheats"], card["warnings"]) == (2, 3)


def test_the_limit_of_the_time_holds_and_a_machine_that_was_off_is_not_scored(review, tmp_path):
    (tmp_path / "agent.toml").write_text(CONFIG.replace("high = 70", "high = 95"))
    states = (
        SignalState(
            signal="m.heat",
            time=stored_history.moment(TIMES[0] + at),
            limits={"high": 70},
            recipe=None,
            off=off,
            suppressed=False,
        )
        for at, off in ((0, False), (10_000, True))
    )
    readings = stored_history.readings(TIMES[:1400], "m", heat=HEAT)
    stored_history.record(config_from(CONFIG, tmp_path), *states, *readings, *EVENTS[:8])
    card = json.loads(review("--json", folder=tmp_path)[1])
    assert (card["overheats"], card["crossings"], card["rules"]["Lowered threshold"]["warned"]) == (2, 1, 1)
    assert card["signals"][0]["watched_s"] == pytest.approx(10_000, abs=25)


def test_a_limit_that_was_edited_since_is_known_from_the_warning(review, tmp_path):
    (tmp_path / "agent.toml").write_text(CONFIG.replace("high = 70", "high = 95"))
    path = {"horizon_s": [600], "value": [75], "low": [72], "high": [78], "outlook": "reaching-limit"}
    forecast = Forecast(signal="m.heat", time=EVENTS[0].time, model="builtin", time_to_limit_s=333, limit=70, **path)
    stored_history.record(
        config_from(CONFIG, tmp_path), *stored_history.readings(TIMES[:900], "m", heat=HEAT), forecast, *EVENTS[:5]
    )
    card = json.loads(review("--json", "--report", tmp_path / "r.html", folder=tmp_path)[1])
    assert card["rules"]["Lowered threshold"]["warned"] == 1
    assert '"It said">6 min<' in (tmp_path / "r.html").read_text()


def test_bad_requests_are_refused(review, gateway, tmp_path):
    (tmp_path / "agent.toml").write_text(CONFIG)
    assert "nothing is stored for that time" in review(folder=tmp_path)[2]
    assert "nothing is stored for that time" in review("--since", "9d", "--until", "8d")[2]
    assert "later than --until" in review("--since", "1d", "--until", "8d")[2]
    assert review("--report", gateway / "state" / "history.db")[0] == 2
