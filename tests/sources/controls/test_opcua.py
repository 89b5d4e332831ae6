import asyncio
import hashlib
import socket

import pytest
from asyncua import ua
from asyncua.client.ua_client import UaClientState

from edge_agent.cli.main import main
from edge_agent.sources.controls.opcua import session
from edge_agent.sources.controls.opcua.credentials import Credentials, create_certificate
from tests.support.configs import config_from
from tests.support.processes import wait_for
from tests.support.servers.controls import Plc, Polled

LOAD = '{ name = "load", node = "ns=2;s=Spindle.Load" }'
OPEN = 'security = "none"'


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "gateway", "user"):
        create_certificate(folder / f"{name}.der", folder / f"{name}.pem")
    (folder / "password").write_bytes("\ufeffgeheim ä\r\n".encode())
    return folder


@pytest.fixture(scope="module")
def server(keys):
    with Plc(keys / "server.der", keys / "server.pem") as running:
        yield running


@pytest.fixture
def plc(server):
    server.admit = lambda **_: True
    server.set("Spindle.Load", 42.5)
    return server


def thumbprint(file, kind="sha256"):
    return hashlib.new(kind, file.read_bytes()).hexdigest()


def secure(keys, trusted=None):
    trusted = trusted or thumbprint(keys / "server.der")
    return f'cert_file = "{keys}/gateway.der"\nkey_file = "{keys}/gateway.pem"\nserver_thumbprint = "{trusted}"\n'


def config(url, bus=OPEN, signals=LOAD):
    device = f'[[device]]\nname = "cnc"\nbus = "plc"\npoll = "10ms"\nsignal = [{signals}]\n'
    return f'[[bus]]\nname = "plc"\nopcua = "{url}"\n{bus}\n{device}'


def test_each_type_and_status(plc):
    plc.set("single", 41.3, kind=ua.VariantType.Float)
    plc.set("zones", [20.1, 30.2], kind=ua.VariantType.Float)
    plc.set("word", 2**62 + 1)
    plc.set("mode", ua.LocalizedText("Auto"))
    plc.set("on", True)
    plc.set("nan", float("nan"))
    plc.set("empty", None)
    plc.set("doubt", 5.0, "UncertainLastUsableValue")
    plc.set("broken", 5.0, "BadSensorFailure")
    plc.set(7, 3)
    more = {"zones": ", index = 1", "word": ", bit = 0", "mode": ', states = { auto = 2, "*" = 0 }'}
    more["broken"] = ', states = { "*" = 0 }'
    expected = {
        "single": 41.3,
        "zones": 30.2,
        "word": 1,
        "mode": 2,
        "on": 1,
        "nan": "not a number",
        "empty": "the node has no value",
        "doubt": "UncertainLastUsableValue",
        "broken": "BadSensorFailure",
        "typo": "BadNodeIdUnknown",
    }
    signals = [f'{{ name = "{name}", node = "ns=2;s={name}"{more.get(name, "")} }}' for name in expected]
    signals += [f'{{ name = "{uri}", node = "nsu=urn:test:{uri};i=7" }}' for uri in ("plc", "other")]
    with Polled(config(plc.url, signals=", ".join(signals))) as seen:
        assert seen.next() == expected | {"plc": 3, "other": "BadNodeIdUnknown"}
    assert not seen.alarms


def test_a_server_that_dies_or_loses_its_control_is_one_alarm_each_time(plc):
    with Polled(config(plc.url)) as seen:
        seen.until(load=42.5)
        plc.stop()
        seen.problem("no connection")
        plc.set("Spindle.Load", 50.0)
        plc.resume()
        seen.recovered()
        assert (seen.next(), seen.alarms) == ({"load": 50}, 1)
        plc.set("Spindle.Load", 50.0, "BadNoCommunication")
        assert seen.next() == {"load": "bus down: BadNoCommunication"}
        assert seen.alarms == 2


def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"opc.tcp://127.0.0.1:{silent.getsockname()[1]}"
        with Polled(config(url, f'{OPEN}\ntimeout = "50ms"')) as seen:
            seen.problem("no reply in 50 ms")


def test_by_default_only_the_trusted_server_is_read_and_told_the_password(plc, keys):
    logins = []
    plc.admit = lambda **login: not logins.append(login)
    login = f'username = "reader"\npassword_file = "{keys}/password"\n'
    with Polled(config(plc.url, login)) as seen:
        assert thumbprint(keys / "server.der") in seen.problem("not trusted yet")
    with Polled(config(plc.url, login + secure(keys, thumbprint(keys / "user.der")))) as seen:
        seen.problem("not the trusted one")
    assert not logins
    shown = bytes.fromhex(thumbprint(keys / "server.der", "sha1")).hex(":").upper()
    with Polled(config(plc.url, login + secure(keys, shown))) as seen:
        assert seen.next() == {"load": 42.5}
        modes = {each.processor._connection.security_policy.Mode for each in plc.server.bserver.clients}
        assert ua.MessageSecurityMode.SignAndEncrypt in modes
    assert (logins[-1]["username"], logins[-1]["password"]) == ("reader", "geheim ä")


def test_a_refused_login_is_tried_again(plc, keys):
    plc.admit = lambda **_: False
    login = f'security = "sign"\nuser_cert_file = "{keys}/user.der"\nuser_key_file = "{keys}/user.pem"\n'
    with Polled(config(plc.url, login + secure(keys))) as seen:
        seen.problem("refused the gateway (BadUserAccessDenied)")
        plc.admit = lambda certificate=None, **_: certificate == (keys / "user.der").read_bytes()
        seen.until(load=42.5)


def test_stopping_leaves_no_connection(plc):
    with Polled(config(plc.url)) as seen:
        seen.next()
    wait_for(lambda: not plc.server.bserver.clients)


def test_a_server_that_hangs_between_two_polls_is_left_no_connection(plc, monkeypatch):
    monkeypatch.setattr(session, "KEEP_ALIVE_S", 0.05)

    async def hang():
        link = session.OpcUaSession(config_from(config(plc.url, f'{OPEN}\ntimeout = "2s"')).bus[0])
        await link.open(Credentials(None, None, None))
        transport = link.client.uaclient.protocol.transport
        with plc.hung():
            while link.client.state is UaClientState.CONNECTED:
                await asyncio.sleep(0.01)
            await link.close(politely=False)
            assert transport.is_closing()

    asyncio.run(hang())


def test_the_first_connection(plc, keys, tmp_path, capsys):
    plc.set(7, 3)
    scan = ["scan", "--opcua", plc.url, "--certificates", str(tmp_path)]
    assert main(scan) == 2
    trusted = capsys.readouterr().err.split("--server-thumbprint ")[1].strip(".\n")
    assert trusted == thumbprint(keys / "server.der")
    assert (tmp_path / "opcua-key.pem").stat().st_mode & 0o777 == 0o600
    made = (tmp_path / "opcua-cert.der").read_bytes()
    assert main([*scan, "--server-thumbprint", trusted]) == 0
    assert (tmp_path / "opcua-cert.der").read_bytes() == made
    text = capsys.readouterr().out
    assert 'node = "nsu=urn:test:plc;i=7"' in text and "ServerStatus" not in text
    (tmp_path / "agent.toml").write_text(text)
    assert main(["check", "--config", str(tmp_path / "agent.toml")]) == 0
    assert "signed and encrypted, as anonymous" in capsys.readouterr().out
    with Polled(text.replace('"1s"', '"10ms"')) as seen:
        assert {"Spindle_Load": 42.5, "7": 3}.items() <= seen.next("plc").items()


def test_the_service_group_can_read_a_key_in_the_installed_config_folder(tmp_path):
    tmp_path.chmod(0o2750)
    create_certificate(tmp_path / "cert.der", tmp_path / "key.pem")
    assert (tmp_path / "key.pem").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("server_thumbprint", "# ", "Get them from `edge-agent scan --opcua"),
        ('server_thumbprint = "', 'server_thumbprint = "f', "40 or 64 hex digits"),
        ("gateway.pem", "user.pem", "not the RSA key of gateway.der"),
        ("gateway.pem", "absent.pem", "cannot be read"),
        ("gateway.der", "password", "not a certificate"),
        ("key_file", "# ", "Give both cert_file and key_file"),
        ("cert_file", f"{OPEN}\ncert_file", 'no meaning with security = "none"'),
        ("opc.tcp://", "opc.tcp://me:secret@", "holds a login"),
        ("opc.tcp://", "", "not a plain opc.tcp:// address"),
        ("ns=2;s=", "", "not a node id"),
        ("node =", "item =", "whose bus has mtconnect"),
        ("node =", 'type = "float32", node =', "no meaning for a signal from a control"),
        ("poll =", "unit = 3\npoll =", "unit has no meaning"),
        ("poll =", 'machine = "m"\npoll =', "unless the bus is MTConnect"),
    ],
)
def test_check_refuses_what_cannot_work(keys, tmp_path, capsys, old, new, words):
    text = config("opc.tcp://127.0.0.1:1", secure(keys)).replace(old, new, 1)
    (tmp_path / "agent.toml").write_text(f'gateway.name = "t"\n{text}')
    assert main(["check", "--config", str(tmp_path / "agent.toml")]) == 2
    message = capsys.readouterr().err
    assert words in message and "secret" not in message
