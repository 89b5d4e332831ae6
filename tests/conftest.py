import pytest

from tests.support.broker import Mosquitto
from tests.support.processes import Processes


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as mosquitto:
        yield mosquitto


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started
