import pytest
from structlog.testing import capture_logs

from edge_agent.mqtt import connection, handshake, refusals, retained
from edge_agent.outputs.mqtt import backlog, events


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    for module in (events, retained, backlog, connection):
        monkeypatch.setattr(module, "RETRY_S", 0.05)
    monkeypatch.setattr(backlog, "PAUSE_S", 0.05)
    monkeypatch.setattr(refusals, "FIRST_REST_S", 0.3)
    monkeypatch.setattr(handshake, "V5_SILENCE_S", 30)


@pytest.fixture
def logs():
    with capture_logs() as captured:
        yield captured
