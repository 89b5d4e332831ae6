import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest

from edge_agent.backtest.charts import Band, Dots, Line, Spans, chart
from edge_agent.backtest.markup import page, table, tag

NASTY = '"><script>&'


def test_users_text_stays_text():
    plot = chart([Line(NASTY, [0, 1], [2, 3])], NASTY, NASTY)
    assert "<script>" not in page(NASTY, tag("p", NASTY), NASTY, table([NASTY], [[NASTY]]), plot)
    assert NASTY in ET.fromstring(plot).itertext()


@pytest.mark.parametrize("y", [[], [5], [0, 0], [1e300, 1e300], [np.nan, np.nan], [1, np.nan, np.inf, 3]])
def test_any_series_draws(y):
    x = np.arange(len(y))
    plot = chart([Line("", x, y), Dots("", x, y), Band("", x, y, y), Spans("", [[0, np.inf]])], "x", "y", clock=True)
    assert ET.fromstring(plot).find("svg") is not None
    assert not re.search("nan|inf", plot)


def test_a_long_line_is_thinned_but_keeps_its_one_peak():
    y = np.zeros(500_000)
    y[123_457] = 1
    plot = chart([Line("", np.arange(len(y)), y)], "x", "y")
    heights = re.findall(r"L[\d.]+ ([\d.]+)", plot)
    assert len(plot) < 40_000
    assert len(set(heights)) == 2
