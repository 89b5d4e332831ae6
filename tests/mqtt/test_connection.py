import itertools
import ssl
import subprocess

import pytest

from edge_agent.core.errors import UserError
from edge_agent.mqtt import handshake
from edge_agent.mqtt.connection import Connection
from edge_agent.mqtt.dialling import check_credentials
from tests.support.configs import config_from
from tests.support.event_loop import on_loop, until
from tests.support.rigs.mqtt_output import MqttOutputRig, backlog
from tests.support.rigs.pipeline import head
from tests.support.servers.broker import Mosquitto
from tests.support.servers.relay import Relay


def config_with(mqtt, *folder):
    return config_from(f"[mqtt]\n{mqtt}\n{head()}", *folder)


def logged(logs, words):
    return [line for line in logs if words in line.get("reason", "")]


@pytest.mark.parametrize("manner", ["ignore", "refuse", "hang up"])
@on_loop
async def test_a_broker_without_version_5_gets_311(broker, tmp_path, monkeypatch, manner):
    monkeypatch.setattr(handshake, "V5_SILENCE_S", 0.5)
    client = broker.client()
    with Relay(broker.port, manner) as link:
        async with MqttOutputRig(tmp_path, link.port) as box:
            box.read()
            await until(lambda: client.payloads("edge/t/readings/head"))
        assert link.versions[-2:] == [5, 4]


@on_loop
async def test_an_outage_that_ends_between_the_two_attempts_does_not_leave_311(broker, tmp_path):
    with Relay(broker.port) as link:
        async with MqttOutputRig(tmp_path, link.port) as box:
            await box.connected()
            link.version_5, link.versions = "hang up", Mending(link)
            box.uplink.connection.restart()
            await until(lambda: len(link.versions) >= 3)
            await box.connected()
        assert link.versions == [5, 4, 5]


@on_loop
async def test_a_slow_broker_is_not_taken_for_an_old_one(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(handshake, "V5_SILENCE_S", 0.1)
    with Relay(broker.port, delay_s=0.3) as link:
        async with MqttOutputRig(tmp_path, link.port) as box:
            await box.connected()
        assert link.versions[-1] == 5


class Mending(list):
    """Lets version 5 through again once 3.1.1 has been tried."""

    def __init__(self, link):
        self.link = link

    def append(self, version):
        super().append(version)
        if version == 4:
            self.link.version_5 = "pass"


@on_loop
async def test_each_connect_has_a_fresh_will_and_its_subscriptions(broker):
    client, heard, wills, connects = broker.client(), [], itertools.count(), []
    config = config_with(f'port = {broker.port}\nversion = "5"')
    link = Connection(config, lambda: ("will", b"%d" % next(wills)), suffix="-x")
    undo = link.listen(["in/+"], lambda *message: heard.append(message), lambda: connects.append(1))
    link.listen([], print, lambda: 1 / 0)  # a failing listener harms no other
    link.start()
    for count in (1, 2):
        await until(lambda count=count: len(connects) == count)
        link.publish("in/a", b"hello")
        await until(lambda count=count: len(heard) == count)
        link._session.abort()
    await until(lambda: len(connects) == 3)
    undo()
    assert await link.deliver("in/a", b"unheard") is None
    link.publish("last", b"words")
    await link.stop()
    await until(lambda: client.raw("last"))
    assert heard == [("in/a", b"hello", False)] * 2
    assert [message.payload for message in client.raw("will")] == [b"0", b"1"]
    assert not link.publish("after", b"")


@pytest.mark.parametrize(("version", "wills"), [("5", 1), ("3.1.1", 0)])
@on_loop
async def test_a_goodbye_may_ask_for_the_will_as_sparkplug_must(broker, version, wills):
    client, config = broker.client(), config_with(f'port = {broker.port}\nversion = "{version}"')
    link = Connection(config, lambda: ("will", b"gone"), will_at_goodbye=True)
    link.start()
    await until(lambda: link.connected)
    await link.stop()
    client.publish("end", "1")
    await until(lambda: client.raw("end") and len(client.raw("will")) == wills)


@pytest.mark.parametrize("version", ["auto", "3.1.1"])
@on_loop
async def test_a_refused_login_is_named_and_loses_nothing(tmp_path, logs, monkeypatch, version):
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "line1", "pass word"], check=True)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (tmp_path / "mqtt").write_text("wrong secret\n")
    with Mosquitto(tmp_path / "broker", f"password_file {tmp_path / 'users'}") as broker:
        client = broker.client(prepare=lambda paho: paho.username_pw_set("line1", "pass word"))
        settings = f'username = "line1"\npassword_credential = "mqtt"\nversion = "{version}"'
        async with MqttOutputRig(tmp_path, broker.port, settings) as box:
            seq = box.read().seq
            await until(lambda: logged(logs, "refused the login: Not authorized"))
            (tmp_path / "mqtt").write_bytes(b"\xef\xbb\xbfpass word\r\n")
            await until(lambda: backlog(client) == [seq])
    assert "secret" not in str(logs)
    assert "pass word" not in str(logs)


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    for name, options in (("ca", ""), ("stranger", ""), ("broker", signed), ("gateway", signed)):
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} {options}"
        subprocess.run(
            [*command.split(), "-keyout", f"{name}.key", "-out", f"{name}.pem"],
            cwd=folder,
            check=True,
            capture_output=True,
        )
    return folder


@pytest.fixture(scope="module")
def tls_broker(certificates):
    files = f"cafile {certificates}/ca.pem\ncertfile {certificates}/broker.pem\nkeyfile {certificates}/broker.key"
    with Mosquitto(certificates / "broker", f"allow_anonymous true\nrequire_certificate true\n{files}") as broker:
        yield broker


def tls_settings(folder, ca="ca", own="gateway"):
    trust = f'ca_file = "{folder}/{ca}.pem"\n' if ca else "tls = true\n"
    return trust + (f'cert_file = "{folder}/{own}.pem"\nkey_file = "{folder}/{own}.key"\n' if own else "")


@on_loop
async def test_tls_with_a_client_certificate_carries_a_large_backlog(tls_broker, certificates, tmp_path):
    files = [str(certificates / name) for name in ("ca.pem", "gateway.pem", "gateway.key")]
    client = tls_broker.client(prepare=lambda paho: paho.tls_set(*files))
    async with MqttOutputRig(tmp_path, tls_broker.port, tls_settings(certificates)) as box:
        missed = [box.read().seq for _ in range(2000)]
    async with MqttOutputRig(tmp_path, tls_broker.port, tls_settings(certificates)) as box:
        await until(lambda: backlog(client) == missed)
        client.publish("edge/t/command/shelve", "x" * 100_000)
        await until(lambda: client.payloads("edge/t/reply"))


@pytest.mark.parametrize(
    ("ca", "own", "more", "reason"),
    [
        ("stranger", "gateway", "", "the broker's certificate was refused"),
        (None, "gateway", "", "the broker's certificate was refused"),
        ("ca", "gateway", 'host = "localhost"', "Hostname mismatch"),
        ("ca", None, "", "cert_file"),
        ("ca", "stranger", "", "cert_file"),
    ],
)
@on_loop
async def test_a_refused_certificate_is_named(tls_broker, certificates, tmp_path, logs, ca, own, more, reason):
    async with MqttOutputRig(tmp_path, tls_broker.port, tls_settings(certificates, ca, own) + more) as box:
        box.read()
        await until(lambda: box.health().pending == 1)
        assert logged(logs, reason), logs
        assert not box.health().connected


@on_loop
async def test_a_wrong_port_is_named_with_its_cure(broker, tmp_path, logs):
    async with MqttOutputRig(tmp_path, broker.port, "tls = true"):
        await until(lambda: logged(logs, "Check that this port speaks TLS"))
        broker.stop()
        await until(lambda: logged(logs, "Connection refused. Check host and port"))


@on_loop
async def test_a_plants_own_authority_passes_where_python_is_strict(tls_broker, certificates, tmp_path, monkeypatch):
    def as_in_python_313(make=ssl.create_default_context, **options):
        context = make(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_313)
    async with MqttOutputRig(tmp_path, tls_broker.port, tls_settings(certificates)) as box:
        await box.connected()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('username = "u"\npassword_file = "absent"', "password cannot be read"),
        ('ca_file = "ca.key"', "ca_file"),
        ('cert_file = "gateway.pem"\nkey_file = "stranger.key"', "matches the certificate"),
        ('password_file = "p"', "Add username"),
        ('tls = false\nca_file = "ca.pem"', "tls = false"),
        ('host = "mqtt://broker"', "bare name"),
        ('host = "broker:1883"', "bare name"),
        ('commands = ["acknowlege"]', 'Did you mean "acknowledge"'),
    ],
)
def test_settings_that_cannot_work_are_refused(certificates, settings, words):
    with pytest.raises(UserError, match=words):
        check_credentials(config_with(settings, certificates))


def test_tls_and_its_port_imply_each_other():
    assert config_with("tls = true").mqtt.address == ("127.0.0.1", 8883)
    assert config_with("port = 8883").mqtt.encrypted
    assert not config_with("").mqtt.encrypted
