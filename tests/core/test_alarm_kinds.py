from pathlib import Path

import pytest

from edge_agent.config.sections.limits import Limits
from edge_agent.core.alarm_kinds import ALARM_KINDS, LIMIT_KINDS
from edge_agent.core.events import Condition
from tests.support.rigs.pipeline import PipelineRig, head

RELEASED_BITS = "overheat early-warning sensor high-high low low-low rise hotter-than-load bus model disk test config"
EVERY_LIMIT = """
low_low = 1
low = 2
high = 70
high_high = 80
rise = { over = "head.ambient", high = 40 }
drivers = ["head.running"]
"""


def test_released_bits_never_move():
    assert [ALARM_KINDS[kind].bit for kind in RELEASED_BITS.split()] == list(range(13))
    assert all(0 <= row.bit < 14 for row in ALARM_KINDS.values())


def test_every_kind_can_be_raised_and_every_limit_has_a_kind():
    possible = PipelineRig(head(EVERY_LIMIT) + '\n[[notify]]\nurl_file = "u"').pipeline.catalog.alarms
    assert {kind for kinds in possible.values() for kind in kinds} == set(ALARM_KINDS)
    assert set(LIMIT_KINDS) == {*Limits(low_low=1, low=2, high=3, high_high=4).levels, "rise"}


def test_the_manual_lists_every_kind():
    manual = (Path(__file__).parents[2] / "docs/alarms.md").read_text()
    assert [kind for kind in ALARM_KINDS if f"`{kind}`" not in manual] == []


def test_a_kind_with_no_row_cannot_be_raised():
    rig = PipelineRig(head())
    with pytest.raises(KeyError, match="made-up"):
        rig.pipeline.report(Condition("gateway", "made-up", True, "text"), rig.at, rig.time)
