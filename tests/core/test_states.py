import pytest

from edge_agent.core import faults
from edge_agent.core.text.states import to_number

RUNNING = {"ACTIVE": 1, "*": 0}


@pytest.mark.parametrize(
    ("raw", "states", "expected"),
    [
        ("ACTIVE", RUNNING, 1),
        (" active\n", RUNNING, 1),
        ("READY", RUNNING, 0),
        ("1234", RUNNING, 0),
        (None, RUNNING, faults.NOT_A_NUMBER),
        (3.0, {"3": 1, "*": 0}, 1),
        (True, {"true": 5}, 5),
        ("1200", {"STOPPED": 0}, 1200),
        ("JAMMED", {"STOPPED": 0}, faults.UNKNOWN_STATE),
        ("ON", {}, 1),
        ("False", {}, 0),
        ("+5", {}, 5),
        ("nan", {}, faults.NOT_A_NUMBER),
        (10**400, {}, faults.NOT_A_NUMBER),
        ("hot", {}, faults.NOT_A_NUMBER),
    ],
)
def test_text_becomes_a_number_or_a_reason(raw, states, expected):
    assert to_number(raw, states) == expected
