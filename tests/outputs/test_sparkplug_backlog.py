import random

import pytest

from edge_agent.core.events import Reading
from edge_agent.outputs.sparkplug.backlog import Backlog
from edge_agent.store.cursor import Cursor
from edge_agent.store.log import Log
from tests.support.rigs.pipeline import START

DOUBT_S = 5


@pytest.mark.parametrize("seed", range(10))
def test_whatever_the_link_does_each_reading_has_arrived_or_is_owed(seed):
    chance, log = random.Random(seed), Log(0)
    backlog = Backlog(Cursor(log, None, 0))
    live, arrived, flying = False, set(), set()
    for second in range(1500):
        log.append("readings", reading := Reading("d", START, True, second, {}, {}))
        backlog.note(reading)
        if live:
            flying.add(second)
            backlog.checkpoint(second, DOUBT_S)
        arrived |= {seq for seq in flying if second - seq >= DOUBT_S}
        if chance.random() > 0.1:
            continue
        if not live:
            backlog.session_began(second)
        elif cleanly := chance.random() < 0.2:
            backlog.session_ended(cleanly)
            arrived |= flying
        else:
            backlog.session_ended(cleanly)
        live, flying = not live, {second} if not live else set()  # the birth carries the latest
    owed = {seq for first, end in backlog.cursor.position().debts["d"].ranges for seq in range(first, end)}
    assert owed | arrived == set(range(1500))
    assert len(arrived - owed) > 50
