"""Each kind of report, at the size of a phone and of a desktop."""

import numpy as np
import pytest

from edge_agent.backtest.replay.report import replay_report
from edge_agent.backtest.replay.run import run_replay
from edge_agent.backtest.report.page import as_page
from edge_agent.training.options import TrainingOptions
from edge_agent.training.train import train
from tests.outputs.browser import Browser
from tests.support.configs import config_from
from tests.support.models import heating, table_of
from tests.support.processes import wait_for
from tests.support.rigs.builtin import device, lag, sensed

LABELS = """[...document.querySelectorAll("figure")].map(figure =>
    [...figure.querySelectorAll("svg text")].filter(text => text.textContent).map(text => {
        const {left, right, top, bottom} = text.getBoundingClientRect();
        return {left, right, top, bottom, words: text.textContent};
    }))"""
COLOURS = """["section", "backgroundColor", "svg text", "fill", "path.measured", "stroke"].flatMap((each, at, all) =>
    at % 2 ? [] : [getComputedStyle(document.querySelector(each))[all[at + 1]].match(/\\d+/g).map(Number)])"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("reports"), np.arange(1500)
    heat = sensed(lag(40 + 45 * ((rows > 180) & (rows < 300)), 60))
    heat[1000:1020] = 95  # out of the blue
    config = config_from(device({"heat": 'high = 70\nlow = -40\nunits = "°C"'}))
    page = as_page(*replay_report(run_replay(config, table_of(heat=heat)), plots=True))
    (folder / "replay.html").write_text(page, encoding="utf-8")
    options = TrainingOptions(targets=("heat",), steps=5, method="linear", high=46, units={"heat": "°C"})
    train(table_of(**heating(900)), options, folder / "model")
    return {"replay": folder / "replay.html", "training": folder / "model" / "report.html"}


@pytest.fixture(scope="module")
def show(reports, tmp_path_factory):
    def show(name, width=1200, scheme="light"):
        browser.resize(width, 800)
        browser.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        browser.open(address := f"{reports[name].as_uri()}?{width}{scheme}")
        wait_for(lambda: browser.evaluate("document.readyState == 'complete' && location.href") == address)
        return browser

    with Browser(tmp_path_factory.mktemp("browser")) as browser:
        yield show


@pytest.mark.parametrize("width", [360, 1200])
@pytest.mark.parametrize("name", ["replay", "training"])
def test_labels_can_be_read_and_nothing_is_cut_off(show, name, width):
    browser = show(name, width)
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    figures = browser.evaluate(LABELS)
    assert len(figures) >= 3
    for labels in figures:
        assert "°C" in [label["words"] for label in labels]
        for place, one in enumerate(labels):
            assert one["bottom"] - one["top"] >= 11
            assert 0 <= one["left"] < one["right"] <= width
            for other in labels[:place]:
                across = min(one["right"], other["right"]) - max(one["left"], other["left"])
                down = min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])
                assert min(across, down) < 1, (one, other)


@pytest.mark.parametrize("name", ["replay", "training"])
def test_dark_mode_turns_the_charts_too(show, name):
    card, label, curve = map(np.mean, show(name, scheme="dark").evaluate(COLOURS))
    assert card < 60 < 160 < min(label, curve)
    card, label, curve = map(np.mean, show(name).evaluate(COLOURS))
    assert card > 230 > 100 > max(label, curve)


@pytest.mark.parametrize(("name", "caption"), [("replay", "no warning"), ("training", "The worst miss")])
def test_a_link_leads_to_the_worst_miss(show, name, caption):
    browser = show(name)
    targets = "[...document.querySelectorAll('a')].map(a => document.querySelector(a.hash).firstChild.textContent)"
    assert any(caption in text for text in browser.evaluate(targets))
    assert caption in browser.texts("figure[id] figcaption")[0]


def test_a_close_up_is_close(show):
    labels = [label["words"] for label in show("replay").evaluate(LABELS)[2]]
    minutes = [60 * int(words[:2]) + int(words[3:]) for words in labels if ":" in words]
    assert 0 < np.ptp(minutes) <= 30
    assert min(int(words) for words in labels if words.lstrip("-").isdecimal()) >= 30  # the low limit is far off
