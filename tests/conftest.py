import contextlib
import os

import pytest
import structlog

from tests.support.processes import Processes
from tests.support.rigs.daemon import Site
from tests.support.servers.broker import Mosquitto

# Read when NumPy is first imported. Beside other workers, BLAS threads spend most of their time spinning.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path / "broker") as mosquitto:
        yield mosquitto


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def site(tmp_path, broker, processes):
    with contextlib.closing(Site(tmp_path, broker, processes)) as made:
        yield made


@pytest.fixture(autouse=True)
def default_logging():
    """A command that a test runs in this process sets the log level, which would hide lines from later tests."""
    yield
    structlog.reset_defaults()
