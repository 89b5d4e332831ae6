import random

import msgspec
import pytest

from edge_agent.outputs.sparkplug.backlog import MOST_GAPS, Account, Backlog

DOUBT_S = 5


@pytest.mark.parametrize("seed", range(20))
def test_whatever_the_link_does_each_reading_has_arrived_or_is_owed(seed):
    chance, backlog = random.Random(seed), Backlog(Account())
    live, arrived, flying = False, set(), {}
    for second in range(3000):
        backlog.note("d", second, sent=live)
        if live:
            flying[second] = second
            backlog.checkpoint(second, DOUBT_S)
        arrived |= {seq for seq in list(flying) if second - flying[seq] >= DOUBT_S and flying.pop(seq) >= 0}
        if chance.random() > 0.1:
            continue
        if not live:
            backlog.session_began(second, {"d": second + 1}.get)
            arrived.add(second)  # in the birth
        elif chance.random() < 0.2:  # a restart of the daemon, through the saved account
            backlog.session_ended(cleanly=True)
            arrived.update(flying)
            backlog = Backlog(msgspec.json.decode(msgspec.json.encode(backlog.account), type=Account))
        else:
            backlog.session_ended(cleanly=False)
        live, flying = not live, {}
    gaps = [*backlog.account.gaps["d"], (backlog.account.missing_from.get("d", 3000), 2999)]
    owed = {seq for first, last in gaps for seq in range(first, last + 1)}
    assert owed | arrived | flying.keys() >= set(range(3000))
    assert len(gaps) <= MOST_GAPS + 1 and len(arrived - owed) > 50
