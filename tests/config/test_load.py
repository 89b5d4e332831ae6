import pytest

from edge_agent.cli.main import main
from edge_agent.config.load import load_config
from tests.support.rigs.pipeline import head

GATEWAY = '[gateway]\nname = "line1"\n'


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("hgih = 70", ['signal "bearing"', 'unknown key "hgih"', 'Did you mean "high"?']),
        ('high = "70"', ['signal "bearing", high', "Write a number"]),
        ("high = nan", ["high", "finite"]),
        ("high = 70\nlow = 80", ["low = 80 is not below high = 70"]),
        ("high = 170\nvalid = [0, 150]", ["could never alarm", "Widen valid"]),
        ('type = "flaot32"', ["type", 'Did you mean "float32"?']),
        ('type = "float"', ['Did you mean "float32" or "float64"?']),
        ('rise = { over = "head.bearing", high = 5 }', ["rise, over", "over itself"]),
        ('[[bus]]\nname = "b"\nserial = "a\\u0000"', ["serial", "no path"]),
        pytest.param("x = " + "[" * 2000, ["cannot read it"], id="nested"),
        ("on_delay = 5", ["on_delay", '"1s"']),
        ('on_delay = "5 sek"', ["on_delay", "not a duration"]),
        ("scale = 0,1", ["line 20", "decimals take a point"]),
        ('high = 70\ndrivers = ["running"]', ["drivers", '"head.running"']),
        ('[[device.signal]]\nname = "bearing"\naddress = 9', ["used 2 times"]),
        ("[[device.signal]]\naddress = 9", ["signal number 4", '"name" is missing']),
        ('[[device]]\nname = "<b>主轴/1+#"', ["MQTT topics"]),
        ('[[device]]\nname = "empty"\nbus = "chain"', ["no signals"]),
        ("[mqtt]\nport = 70000", ["[mqtt], port", "<= 65535"]),
        ("[mqqt]", ['Did you mean "mqtt"?']),
        ('[model]\npath = "m"', ["[[model]]"]),
        ('[[device]]\nname = "d"\n[device.signal]\nname = "x"', ["[[device.signal]]"]),
        ("fault_words = { open = 32767 }", ["fault_words", "Write a list"]),
        ('[[model]]\npath = "m"\nlimits = { a = { high = 1 }, b = { hihg = 2 } }', ["limits, b", '"high"']),
        ('[[model]]\npath = "missing"', ["missing"]),
    ],
)
@pytest.mark.parametrize("command", ["check", "run"])
def test_a_mistake_gets_one_line_with_file_key_and_cure(tmp_path, capsys, monkeypatch, command, lines, words):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    file = tmp_path / "agent.toml"
    file.write_text(GATEWAY + head(lines))
    assert main([command, "--config", str(file)]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    for word in [str(tmp_path), *words]:
        assert word in message


def test_a_missing_file_is_named(tmp_path, capsys):
    assert main(["check", "--config", str(tmp_path / "none.toml")]) == 2
    assert "none.toml: cannot read it" in capsys.readouterr().err


def test_notepad_saves_the_same_config(tmp_path):
    file = tmp_path / "agent.toml"
    file.write_text(GATEWAY + head("high = 70"))
    clean = load_config(file)
    file.write_text(GATEWAY + head("high = 70"), encoding="utf-8-sig", newline="\r\n")
    assert load_config(file) == clean


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused_with_its_cure(tmp_path, capsys, encoding):
    (tmp_path / "agent.toml").write_text(GATEWAY + head(), encoding=encoding)
    assert main(["check", "--config", str(tmp_path / "agent.toml")]) == 2
    assert "Save the file as UTF-8" in capsys.readouterr().err


def test_paths_start_at_the_files_folder_and_links_are_kept(tmp_path):
    (tmp_path / "by-id").symlink_to("/dev/null")
    (tmp_path / "agent.toml").write_text(GATEWAY + head().replace('tcp = "127.0.0.1:502"', 'serial = "by-id"'))
    config = load_config(tmp_path / "agent.toml")
    assert config.gateway.state_dir == tmp_path / "state"
    assert config.bus[0].serial == tmp_path / "by-id"
