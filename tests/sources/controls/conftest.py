import pytest

from edge_agent.sources.controls import polling


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(polling, "RETRY_S", 0.02)
    monkeypatch.setattr(polling, "RETRY_REFUSAL_S", 0.1)
