import re
import xml.etree.ElementTree as ET
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from edge_agent.backtest.report.axes import TimeAxis
from edge_agent.backtest.report.blocks import Charts, Heading, Link, Listing, Text, Verdict
from edge_agent.backtest.report.charts import Band, Curve, Dots, Spans, chart
from edge_agent.backtest.report.local_time import LocalTime
from edge_agent.backtest.report.page import as_page
from edge_agent.tables.table import Table

NASTY = '"><script>&'
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC).timestamp()


def test_users_text_stays_text():
    plot = chart(NASTY, [Curve(NASTY, [0, 1], [2, 3])], NASTY, NASTY, NASTY)
    listing = Listing(NASTY, [NASTY] * 4, [[NASTY, Link(NASTY, NASTY)] * 2])
    blocks = Heading(NASTY, NASTY), Text(NASTY), Verdict("good", NASTY, [NASTY]), listing, Charts(NASTY, [plot])
    assert "<script>" not in as_page(NASTY, blocks)
    assert NASTY in ET.fromstring(plot).itertext()


@pytest.mark.parametrize("y", [[], [5], [0, 0], [1e300, 1e300], [np.nan, np.nan], [1, np.nan, np.inf, 3]])
def test_any_series_draws(y):
    x = np.arange(len(y), dtype=float)
    layers = [Curve("", x, y), Dots("", x, y), Band("", x, y, y), Spans("", [[0, np.inf]])]
    for across in ("x", TimeAxis(x, LocalTime(UTC))) if len(x) else ("x",):
        plot = chart("", layers, across, "y")
        assert ET.fromstring(plot).find(".//svg") is not None
        assert not re.search("nan|inf", plot)


def test_a_long_line_is_thinned_but_keeps_its_one_peak():
    y = np.zeros(500_000)
    y[123_457], y[123_458] = 1, np.nan
    plot = chart("", [Curve("", np.arange(len(y)), y)], "x", "y")
    steps = np.array(re.search(r'd="M[\d ]+l([-\d ]+)"', plot)[1].split(), int).reshape(-1, 2)
    assert len(plot) < 10_000
    assert np.ptp(steps[:, 1].cumsum()) > 350


def test_ticks_are_round_in_the_users_zone():
    ticks = TimeAxis(NOON + np.arange(0, 18_000, 10.0), LocalTime(ZoneInfo("Asia/Kolkata"))).ticks()
    assert [tick[1:] for tick in ticks[:2]] == [("18:00", "2 Mar"), ("19:00", "")]
    assert ticks[0].place == pytest.approx(0.1, abs=0.001)


def test_long_stops_are_cut_out():
    shift = np.arange(0, 3600, 10.0)
    axis = TimeAxis(NOON + np.append(shift, 30 * 86400 + shift), LocalTime(UTC))
    assert axis.cuts == [pytest.approx(0.5)]
    assert {tick.below for tick in axis.ticks()} == {"", "2 Mar", "1 Apr"}


def test_a_run_that_was_moved_keeps_the_times_of_its_file():
    table = Table(("t",), np.zeros((4, 1)), NOON + np.array([0, 10, 3600, 3610.0]), 10, (0, 2), moved_s=(0, 3600))
    local = LocalTime.of(table)
    assert local.text(local.run_starts[1] + 10) == local.text(10) == "2026-03-02 12:00:10"
