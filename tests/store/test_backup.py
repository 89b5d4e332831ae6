import asyncio
import sqlite3
import zipfile

import pytest

from edge_agent.cli.main import main
from edge_agent.config.load import load_config
from edge_agent.store.reading.history import HistoryReader
from tests.support.event_loop import on_loop
from tests.support.processes import free_port
from tests.support.rigs.mqtt_output import MqttOutputRig, alarm
from tests.support.rigs.pipeline import head

FILES = {
    "agent.toml": f"""
[gateway]
name = "t"
[mqtt]
username = "u"
password_file = "password"
[[model]]
path = "../models/spindle"
{head()}
[[device]]
name = "own"
bus = "chain"
unit = 2
profile = "profiles/own.toml"
""",
    "password": "secret",
    "profiles/own.toml": 'channel = [{ name = "a", address = 0 }]',
    "../models/spindle/model.onnx": "weights",
    "../models/spindle/report/index.html": "report",
    "state/registers.json": "{}",
}


def agent(*words):
    return main([str(word) for word in words])


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def home(tmp_path):
    for name, text in FILES.items():
        path = (tmp_path / "old/etc" / name).resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return tmp_path / "old/etc"


def back_up(home, *options):
    assert agent("backup", "--config", home / "agent.toml", "--out", home.parents[1] / "b.zip", *options) == 0
    return home.parents[1] / "b.zip"


@on_loop
async def test_a_running_gateway_is_backed_up_and_carries_on_from_a_spare_box(home, tmp_path, capsys):
    async with MqttOutputRig(home, free_port()) as box:
        readings = [box.read() for _ in range(5)]
        box.publish(alarm(1))
        box.store.save_state(b"learnt")
        backup = await asyncio.to_thread(back_up, home)
        assert agent("restore", backup) == 2
        assert "another edge-agent" in capsys.readouterr().err
    spare = tmp_path / "spare/etc"
    assert agent("restore", backup, "--config", spare / "agent.toml") == 0
    assert f"Still needed: {spare / 'password'}" in capsys.readouterr().out
    assert {name: (spare / name).read_text() for name in FILES if (spare / name).exists()} == {
        name: text for name, text in FILES.items() if name != "password"
    }
    assert list(HistoryReader(spare / "state").readings()) == readings
    async with MqttOutputRig(spare, free_port()) as box:
        assert (box.store.state, box.store.standing_alarms()) == (b"learnt", [alarm(1)])
        assert box.health().pending == 6


def test_secrets_go_in_only_when_asked_and_the_file_is_private(home, tmp_path):
    (home / "password").chmod(0o600)
    backup = back_up(home, "--with-secrets")
    assert backup.stat().st_mode & 0o077 == 0
    assert agent("restore", backup, "--config", tmp_path / "spare/etc/agent.toml") == 0
    assert files_in(tmp_path / "spare") == files_in(tmp_path / "old")
    assert (tmp_path / "spare/etc/password").stat().st_mode & 0o077 == 0


def test_a_folder_that_is_not_there_yet_takes_the_config(home, tmp_path):
    assert agent("restore", back_up(home), "--config", f"{tmp_path}/spare/etc/") == 0
    assert (tmp_path / "spare/etc/agent.toml").read_text() == FILES["agent.toml"]


@pytest.mark.parametrize("command", ["backup", "history"])
@pytest.mark.parametrize("name", ["password", "state/history.db-wal", "state/registers.json"])
def test_no_file_of_the_gateway_is_taken_for_the_output(home, capsys, command, name):
    assert agent(command, "--config", home / "agent.toml", "--out", home / name) == 2
    assert "the gateway needs this file" in capsys.readouterr().err


def test_a_file_that_differs_is_replaced_only_by_force_and_is_kept(home, capsys):
    backup = back_up(home)
    for round_ in (1, 2):
        (home / "agent.toml").write_text(f"edit {round_}")
        before = files_in(home)
        assert agent("restore", backup) == 2
        assert "--force" in capsys.readouterr().err
        assert files_in(home) == before
        assert agent("restore", backup, "--force") == 0
        assert (home / "agent.toml").read_text() == FILES["agent.toml"]
    assert [path.read_text() for path in sorted(home.glob("before-restore*"))] == ["edit 1", "edit 2"]


@pytest.mark.parametrize(
    ("name", "words"),
    [("model-1/../../../out", "does not belong"), ("/etc/out", "does not belong"), ("backup.json", "format 2")],
)
def test_a_backup_with_a_stray_path_or_a_newer_format_writes_nothing(home, tmp_path, capsys, name, words):
    with zipfile.ZipFile(back_up(home)) as good, zipfile.ZipFile(tmp_path / "bad.zip", "w") as bad:
        for member in set(good.namelist()) - {name}:
            bad.writestr(member, good.read(member))
        bad.writestr(name.replace("/etc", str(tmp_path)), '{"format": 2}')
    before = files_in(tmp_path)
    assert agent("restore", tmp_path / "bad.zip", "--config", tmp_path / "spare/etc/agent.toml") == 2
    assert words in capsys.readouterr().err
    assert files_in(tmp_path) == before


def test_a_damaged_backup_writes_nothing(home, tmp_path, capsys):
    backup = back_up(home)
    whole = backup.read_bytes()
    at = whole.index(b"profile-2") + len(b"profile-2") + 3
    for data in (whole[:-30], whole[:at] + b"\0\0" + whole[at + 2 :], b"", b"text"):
        backup.write_bytes(data)
        assert agent("restore", backup, "--config", tmp_path / "spare/etc/agent.toml") == 2
        assert "damaged, or is not a backup" in capsys.readouterr().err
        assert not (tmp_path / "spare").exists()


@on_loop
async def test_a_full_backup_disk_is_not_blamed_on_the_history(home, tmp_path, capsys, monkeypatch):
    async with MqttOutputRig(home, free_port()) as box:
        box.read()

    def cramped(path, connect=sqlite3.connect, **options):
        sql = connect(path, **options)
        if not options:
            sql.execute("PRAGMA max_page_count = 1")
        return sql

    monkeypatch.setattr(sqlite3, "connect", cramped)
    assert agent("backup", "--config", home / "agent.toml", "--out", tmp_path / "b.zip") == 2
    assert "b.zip: cannot write it (there is no room" in capsys.readouterr().err


def test_a_failed_backup_leaves_the_one_before(home, capsys):
    backup = back_up(home)
    before = backup.read_bytes()
    (home / "state/history.db").write_text("not a database, and long enough to tell")
    assert agent("backup", "--config", home / "agent.toml", "--out", backup) == 2
    assert "history.db" in capsys.readouterr().err
    assert backup.read_bytes() == before


@on_loop
async def test_a_template_carries_config_and_models_but_no_name_history_or_secret(home, tmp_path, capsys):
    text = (home / "agent.toml").read_text().replace('"t"', "'line1'  # the first")
    text = text.replace('username = "u"', 'username = "gw-line1"\nclient_id = "edge"')
    (home / "agent.toml").write_text(text + '[[notify]]\nurl_file = "shift.url"\n')
    (home / "shift.url").write_text("json://secret")
    async with MqttOutputRig(home, free_port()) as box:
        box.publish(alarm(1))
    template, other = back_up(home, "--template"), tmp_path / "other/etc/agent.toml"
    with zipfile.ZipFile(template) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
        assert not [name for name in archive.namelist() if name.startswith("state")]
    assert b"secret" not in content.replace(bytes(tmp_path), b"") and b"line1" not in content
    for options, words in (([], "Give one with --name"), (["--name", "a/b"], "MQTT topics")):
        assert agent("restore", template, "--config", other, *options) == 2
        assert words in capsys.readouterr().err
    assert agent("restore", template, "--config", other, "--name", 'line "2"') == 0
    assert "shift.url, a secret" in capsys.readouterr().out
    config = load_config(other)
    assert (config.gateway.name, config.mqtt.username) == ('line "2"', 'gw-line "2"')
    assert config.mqtt.client_id == 'edge-line "2"'
    assert "# the first" in other.read_text()
    assert (config.model[0].path / "model.onnx").read_text() == "weights"
    assert not config.gateway.state_dir.exists()
    assert agent("restore", back_up(home), "--config", other, "--name", "line3") == 2
