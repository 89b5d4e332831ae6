import contextlib
import http.client
import json
import socket
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from edge_agent.core.errors import UserError
from edge_agent.outputs.web.output import WebOutput
from edge_agent.outputs.web.server import MOST_CONNECTIONS
from edge_agent.outputs.web.view import LiveView
from tests.outputs import plant
from tests.outputs.plant import BEARING, ODD, ODD_DEVICE, ODD_UNITS, live_state, wait_out
from tests.outputs.rig import Rig
from tests.support.processes import free_port, wait_for

TOKEN = "Zm9v+YmFy/0123456789=="


def serving(folder, keys=""):
    return Rig(WebOutput, live_state(f'[web]\nlisten = "127.0.0.1:{free_port()}"\n{keys}\n', folder))


@pytest.fixture
def rig(tmp_path):
    with serving(tmp_path) as rig:
        yield rig


@pytest.fixture
def guarded(tmp_path):
    (tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n")  # as Notepad saves it
    with serving(tmp_path, 'token_file = "token"') as rig:
        yield rig


def get(rig, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection(*rig.live.config.web.listen, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def scrape(rig):
    rig.live.clock.at += 0.5
    families = text_string_to_metric_families(get(rig, "/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    found = {(sample.name.removeprefix("edge_agent_"), *sample.labels.values()): sample.value for sample in samples}
    assert len(found) == len(samples)
    return found


def test_prometheus_reads_the_metrics_and_names_stay_text(rig):
    rig.post(plant.reading(), plant.odd_reading(), plant.forecast(), plant.estimate(), plant.alarm(), plant.health())
    expected = {
        ("value", BEARING, "°C"): 61.5,
        ("value", ODD, ODD_UNITS): 1.25,
        ("estimate_high", "bath.acid", "g/L"): 50.5,
        ("time_to_limit_seconds", BEARING): 539.5,
        ("limit", BEARING, "high"): 70,
        ("alarm_active", BEARING, "overheat"): 1,
        ("alarm_active", ODD, "overheat"): 0,
        ("device_timeouts_total", "chain", ODD_DEVICE): 3,
        ("device_latency_seconds", "chain", "head"): 0.012,
        ("model_error", "builtin", ODD): 0.4,
    }
    assert expected.items() <= scrape(rig).items()


def test_a_bad_value_leaves_the_metrics(rig):
    rig.post(plant.reading(), plant.forecast(), plant.reading(None))
    found = scrape(rig)
    assert found["value_good", BEARING, "°C"] == 0
    assert not {("value", BEARING, "°C"), ("time_to_limit_seconds", BEARING)} & found.keys()


def test_a_page_is_sent_only_the_trend_that_it_lacks_and_the_trend_is_bounded_but_keeps_every_peak():
    live = live_state("[web]")
    view = LiveView(live)
    for second in range(2000):
        wait_out(live, 1)
        for event in (plant.reading(99 if second == 1502 else 50), plant.reading(50)):
            live.update(event)
            view.trend.add(event)
        view.trend.beat(live.clock())
    first = json.loads(view.update(b"{}", "", 0))
    assert 1800 <= first["trend"][-1][0] - first["trend"][0][0] < 1820
    assert [row[1] for row in first["trend"] if row[1] != 50] == [[50, 99]]
    later = json.loads(view.update(b"{}", first["layout"]["run"], first["trend"][-3][0]))
    assert (later["layout"], later["trend"]) == (None, first["trend"][-2:])


def test_the_trend_comes_back_from_the_store_after_a_restart(rig):
    for age, value in ((100, 50.5), (95, None), (90, 52.5), (85, 53.5)):
        rig.post(replace(plant.reading(value), time=datetime.now(UTC) - timedelta(seconds=age + 2.5)))
    rig.stop()
    rig.start()
    trend = wait_for(lambda: json.loads(get(rig, "/state").text)["trend"])
    assert [row[1] for row in trend] == [50.5, None, 52.5, 53.5]
    assert trend[-1][0] <= rig.live.clock() - 80


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:9", 200), ("[::1]:9", 200), ("127.0.0.1", 200), ("127.0.0.1.example.com", 403), ("example.com", 403)],
)
def test_on_loopback_only_a_loopback_name_is_served(rig, host, status):
    assert [get(rig, path, Host=host).status for path in ("/", "/state", "/metrics")] == [status] * 3


def test_it_is_read_only_and_serves_nothing_but_its_own_files(rig):
    assert get(rig, "/", "POST").status == 405
    assert get(rig, "/command/shelve", "POST", **{"Content-Type": "application/json"}).status == 403
    assert get(rig, "/../output.py").status == 404
    assert get(rig, "/state?after=x").status == 400


@pytest.mark.parametrize("listen", ["0.0.0.0:8080", "[::]:8080", "192.168.1.5:8080", "gateway.local:8080"])
def test_any_other_address_needs_a_token(listen):
    with pytest.raises(UserError, match="needs a token"):
        live_state(f'[web]\nlisten = "{listen}"\n')


@pytest.mark.parametrize("content", [None, "", "hunter2", "two words that are long enough", "x" * 513])
def test_a_useless_token_file_is_refused_without_quoting_it(tmp_path, content):
    if content is not None:
        (tmp_path / "token").write_text(content)
    with pytest.raises(UserError, match="token_file") as refusal:
        WebOutput(live_state('[web]\ntoken_file = "token"\n', tmp_path))
    assert not content or content not in str(refusal.value)


def test_the_token_opens_it_as_a_bearer_or_once_in_the_address(guarded):
    for wrong in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é"}, {"Cookie": "a=b"}):
        assert {get(guarded, path, **wrong).status for path in ("/", "/state", "/metrics", "/?token=")} == {401}
    assert get(guarded, "/command/shelve", "POST").status == get(guarded, "/series?since=0&until=9").status == 401
    assert get(guarded, "/metrics", Authorization=f"Bearer {TOKEN}", Host="gateway.plant").status == 200
    welcome = get(guarded, f"/?token={TOKEN}")
    cookie = welcome.getheader("Set-Cookie")
    assert (welcome.status, TOKEN in cookie, "HttpOnly" in cookie) == (303, False, True)
    assert get(guarded, "/state", Cookie=cookie.partition(";")[0]).status == 200


def test_the_token_stays_out_of_the_log_even_in_a_malformed_request(guarded, capfd, caplog):
    caplog.set_level("DEBUG")
    get(guarded, f"/?token={TOKEN}")
    with socket.create_connection(guarded.live.config.web.listen) as client:
        client.sendall(f"GET /?token={TOKEN} NONSENSE\r\n\r\n".encode())
        assert b" 400 " in client.recv(100)
    assert TOKEN not in caplog.text + "".join(capfd.readouterr())


def test_clients_that_never_finish_neither_pile_up_nor_lock_others_out(rig):
    with contextlib.ExitStack() as stack:
        listen = rig.live.config.web.listen
        idle = [stack.enter_context(socket.create_connection(listen, 30)) for _ in range(MOST_CONNECTIONS + 5)]
        assert get(rig, "/metrics").status == 200
        assert idle[0].recv(1) == b""
