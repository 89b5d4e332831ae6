import pytest

from edge_agent.mqtt.refusals import FIRST_REST_S, LONGEST_REST_S, Refusals
from edge_agent.outputs.mqtt.backlog import LARGEST_MESSAGE, LONGEST_DELAY_S, BatchSize


def settled_size(bytes_a_second, round_trip_s, broker_limit=10**6):
    pace, failures = BatchSize(), 0
    for _ in range(50):
        if pace.size > broker_limit:
            failures += 1
            pace.failed(pace.size)
        else:
            pace.acknowledged(pace.size, round_trip_s + pace.size / bytes_a_second)
    assert failures <= 1
    return pace.size


@pytest.mark.parametrize("round_trip_s", [0.001, 0.8])
def test_backlog_messages_suit_the_links_speed_whatever_its_latency(round_trip_s):
    assert settled_size(1e7, round_trip_s) == LARGEST_MESSAGE
    assert 1000 < settled_size(8000, round_trip_s) <= 8000 * LONGEST_DELAY_S + 1000
    assert 2500 < settled_size(1e7, round_trip_s, broker_limit=5000) <= 5000


def test_a_topic_rests_longer_each_time_that_it_is_refused(monkeypatch):
    monkeypatch.undo()
    refusals, tries = Refusals(), []
    for second in range(1500):
        if not refusals.resting("a", second):
            tries.append(second)
            refusals.note("a", second)
            refusals.note("a", second)  # two were on their way
    assert tries[:4] == [0, FIRST_REST_S, 3 * FIRST_REST_S, 7 * FIRST_REST_S]
    assert tries[-1] - tries[-2] == LONGEST_REST_S
    assert not refusals.resting("b", 0)


def test_one_missing_line_in_an_access_list_costs_few_hang_ups_however_many_topics_it_shuts(monkeypatch):
    monkeypatch.undo()
    refusals, hang_ups = Refusals(), 0
    refusals.accepted("edge/g/readings/allowed")
    for second in range(3600):
        topics = (f"edge/g/state/s{number}" for number in range(20))
        if tried := next((topic for topic in topics if not refusals.resting(topic, second)), None):
            refusals.note(tried, second)
            hang_ups += 1
    assert hang_ups < 20
    for device in "abc":
        refusals.note(f"edge/g/readings/{device}", 0)
    assert not refusals.resting("edge/g/readings/allowed", 1)
