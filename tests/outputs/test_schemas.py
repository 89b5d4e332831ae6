import json
import re
import tomllib
from pathlib import Path

import jsonschema
import msgspec
import pytest

from edge_agent.cli.main import main
from tests.outputs import plant
from tests.support.configs import config_from

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "docs/schemas"


def validator(name):
    return jsonschema.Draft202012Validator(json.loads((PUBLISHED / f"{name}.schema.json").read_text()))


def test_the_published_schemas_are_current(tmp_path):
    assert main(["schema", "--out", str(tmp_path)]) == 0
    fresh, published = ({file.name: file.read_text() for file in folder.iterdir()} for folder in (tmp_path, PUBLISHED))
    assert fresh == published, "run: edge-agent schema --out docs/schemas"


def test_the_config_schema_is_printed_by_default_and_is_well_formed(capsys):
    assert main(["schema"]) == 0
    schema = json.loads(capsys.readouterr().out)
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["title"] == "edge-agent config"


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("readings", plant.reading(None)),
        ("backlog", [plant.reading()]),
        ("forecast", plant.forecast()),
        ("estimate", plant.estimate(None)),
        ("events", plant.alarm()),
        ("health", plant.health()),
    ],
)
def test_a_payload_fits_its_own_schema_and_no_other(name, event):
    payload = json.loads(msgspec.json.encode(event))
    validator(name).validate(payload)
    assert not validator("reply").is_valid(payload)


def test_whole_configs_in_the_manual_and_the_examples_fit_the_schema():
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    texts = re.findall(r"```toml\n(.*?)```", pages, re.DOTALL) + [f.read_text() for f in ROOT.glob("models/**/*.toml")]
    for text in [f'[gateway]\nname = "a"\n{plant.PLANT}', *texts]:
        if "[gateway]" in text:
            validator("config").validate(tomllib.loads(text))


@pytest.mark.parametrize("line", ['lisen = "127.0.0.1:80"', "history = 5"])
def test_an_editor_would_flag_a_wrong_key_or_type(line):
    assert not validator("config").is_valid(tomllib.loads(f'[gateway]\nname = "a"\n[web]\n{line}'))


def test_the_defaults_that_an_editor_fills_in_are_the_real_ones():
    tables = validator("config").schema["$defs"]
    names = {"web": "Web", "history": "History", "warnings": "Warnings", "home_assistant": "HomeAssistant"}
    text = ""
    for table, name in names.items():
        keys = tables[name]["properties"].items()
        text += f"[{table}]\n" + "".join(f"{k} = {json.dumps(v['default'])}\n" for k, v in keys if "default" in v)
    assert config_from(text + plant.PLANT) == config_from("[web]\n[home_assistant]\n" + plant.PLANT)
