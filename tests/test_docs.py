"""The manual's examples load, and its links lead somewhere."""

import re
import tomllib
from pathlib import Path

import pytest

from edge_agent.cli.main import COMMANDS
from edge_agent.config.load import build_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("models/*.md")]

# An example that is not a whole file is laid over this one.
BASE = """
gateway = { name = "line1" }
bus = [{ name = "chain", tcp = "127.0.0.1:502" }]
[[device]]
name = "head"
bus = "chain"
unit = 201
signal = [{ name = "bearing", address = 0, high = 70 }, { name = "ambient", address = 1 }]
[[device]]
name = "drive"
bus = "chain"
unit = 202
signal = [{ name = "rpm", address = 0 }, { name = "load", address = 1 }]
"""


def examples():
    for page in PAGES:
        for number, text in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.DOTALL), 1):
            yield pytest.param(text, id=f"{page.name}-{number}")


@pytest.mark.parametrize("text", list(examples()))
def test_an_example_loads(text, tmp_path):
    example = tomllib.loads(text)
    if text.startswith(("# profile", "# not a config")):
        assert example
        return
    document = {} if "gateway" in example else tomllib.loads(BASE)
    for key, value in example.items():
        if isinstance(value, list):
            names = {table.get("name") for table in value}
            value = [table for table in document.get(key, []) if table["name"] not in names] + value
        document[key] = value
    assert build_config(document, tmp_path / "agent.toml").signals


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_scripts_and_commands_exist(page):
    text = page.read_text()
    links = [page.parent / link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text)]
    scripts = [ROOT / script for script in re.findall(r"\b(?:scripts|tests)/[\w/]+\.(?:py|sh)", text)]
    assert not [path for path in links + scripts if not path.exists()]
    assert set(re.findall(r"(?:^|`|\$ )edge-agent ([a-z]+)(?= -|`)", text, re.MULTILINE)) <= COMMANDS.keys()
