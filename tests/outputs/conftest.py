import pytest

from tests.outputs.browser import Browser


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture
def browser(chromium):
    """A blank tab of desktop size. No script may throw in it."""
    chromium.resize(1280, 900)
    chromium.colour_scheme("light")
    chromium.events.clear()
    yield chromium
    chromium.open("about:blank")
    assert not [event for event in chromium.events if event.get("method") == "Runtime.exceptionThrown"]
