"""Notifications through Apprise, to a real mail server and webhook."""

import asyncio
import json
import signal
import socket

import pytest
from msgspec.structs import replace

from edge_agent.core.errors import UserError
from edge_agent.outputs.notify import output, routes, sending
from edge_agent.outputs.notify.output import NotifyOutput
from edge_agent.outputs.notify.sending import Job, send
from edge_agent.outputs.notify.wording import Notification
from tests.outputs.plant import ODD, alarm, live_state, reading
from tests.outputs.rig import Rig
from tests.support.processes import wait_for
from tests.support.servers.inboxes import SECRET, MailServer, Webhook


@pytest.fixture
def hook():
    with Webhook() as webhook:
        yield webhook


def test_an_overheat_reaches_the_shift_then_the_supervisor_and_a_restart_repeats_neither(site, hook, tmp_path):
    with MailServer() as mail:
        (tmp_path / "shift.url").write_text(hook.url)
        (tmp_path / "supervisor.url").write_text(mail.url)
        tables = '[[notify]]\nurl_file = "shift.url"\n[[notify]]\nurl_file = "supervisor.url"\nafter = "1s"\n'
        device = '[[device]]\nname = "head"\nsignal = [{ name = "t", topic = "t", units = "°C", high = 70 }]'
        site.write(tables + device, 'commands = ["test-alarm"]')
        client = site.broker.client()
        site.start()
        wait_for(lambda: client.publish("t", "81.5") or client.raw("edge/t/events"))
        site.broker.stop()
        wait_for(lambda: [line["event"] for line in site.log()].count("notified") == 2)
        log = site.process.log.read_text()
        site.process.send_signal(signal.SIGTERM)
        site.process.wait()

        site.broker.start()
        client = site.broker.client()
        site.start()
        wait_for(lambda: client.payloads("edge/t/reply") or client.publish("edge/t/command/test-alarm", "{}"))
        wait_for(lambda: len(hook.messages) == 2)
    assert [title for title, _ in hook.messages] == ["t: overheat on head.t", "t: test on gateway"]
    assert "81.5 °C" in hook.messages[0][1] and "Limit: 70 °C" in hook.messages[0][1]
    assert [title for title, _ in mail.messages if "overheat" in title] == [
        "t: overheat on head.t, unacknowledged after 1 s"
    ]
    assert SECRET not in log + (tmp_path / "state/notify.json").read_text() + json.dumps(
        client.payloads("edge/+/events")
    )


def test_a_failing_service_is_an_alarm_and_gets_its_message_after_a_restart(hook, tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "FAILING_FROM", 1)
    monkeypatch.setattr(output, "TICK_S", 0.02)
    (tmp_path / "u").write_text(hook.url)
    hook.status, conditions = 503, []
    rig = Rig(NotifyOutput, live_state('[[notify]]\nurl_file = "u"\n', tmp_path))
    monkeypatch.setattr("tests.outputs.rig.ignore", lambda *reported: conditions.extend(reported))
    with rig:
        rig.post(reading(), alarm(), alarm(change="cleared"))
        rig.beat()
        failed = wait_for(lambda: [one for one in conditions if one.kind == "notify" and one.active])
        assert failed[0].message.endswith("u, line 1: the service answered 503")
        rig.stop()
        hook.status = 200
        rig.start()
        wait_for(lambda: hook.messages and not conditions[-1].active)
    ((_, body),) = hook.messages
    assert "It has since ended" in body


def test_a_hung_service_holds_up_no_other_and_text_stays_text(monkeypatch):
    outcomes = []
    with socket.create_server(("127.0.0.1", 0)) as hung, MailServer() as mail:
        urls = f"json://127.0.0.1:{hung.getsockname()[1]}?rto=60", mail.url + "&format=html"

        async def until_the_first_outcome():
            arrived = asyncio.Event()
            jobs = [Job(url, Notification(ODD, ODD, "warning")) for url in urls]
            task = asyncio.create_task(send(jobs, lambda *outcome: (outcomes.append(outcome), arrived.set())))
            await arrived.wait()
            task.cancel()
            await asyncio.wait([task])

        asyncio.run(until_the_first_outcome())
        monkeypatch.setattr(sending, "SEND_S", 0.05)
        asyncio.run(send([Job(urls[0], Notification("a", "b", "warning"))], lambda *outcome: outcomes.append(outcome)))
    assert [(number, outcome.problem) for number, outcome in outcomes] == [(1, None), (0, "no answer in 0.05 s")]
    assert mail.mails[0]["Subject"] == ODD
    assert "&lt;b&gt;主轴" in mail.mails[0].get_body(("html",)).get_content()


@pytest.mark.parametrize(
    ("urls", "keys", "words"),
    [
        (None, "", "cannot be read"),
        ("# nothing yet", "", "holds no URL"),
        (f"json://127.0.0.1:9\nmial://me:{SECRET}@host", "", "line 2: not a URL that Apprise understands"),
        ("json://127.0.0.1:9", 'signals = ["head.bearng"]', 'Did you mean "head.bearing"'),
        ("json://127.0.0.1:9", 'signals = ["head.rpm"]\nkinds = ["overheat"]', "none of its signals"),
    ],
)
def test_check_refuses_what_could_never_notify(tmp_path, urls, keys, words):
    if urls:
        (tmp_path / "u").write_text(urls)
    with pytest.raises(UserError, match=words) as refusal:
        NotifyOutput(live_state(f'[[notify]]\nurl_file = "u"\n{keys}\n', tmp_path)).describe()
    assert SECRET not in str(refusal.value)


def test_a_reload_on_a_failed_disk_loses_no_message_and_repeats_none(hook, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "TICK_S", 0.02)
    (tmp_path / "u").write_text(hook.url)
    (tmp_path / "state/notify.new").mkdir(parents=True)
    with Rig(NotifyOutput, live_state('[[notify]]\nurl_file = "u"\n', tmp_path)) as rig:
        rig.post(reading(), alarm(), alarm(change="cleared"))
        rig.reload()
        wait_for(lambda: hook.messages)
        rig.post(replace(alarm(), occurrence="2"))
        rig.beat(2)
        wait_for(lambda: len(hook.messages) == 2)
        rig.reload()
        rig.post(replace(alarm("sensor"), occurrence="3"))
        rig.beat(2)
        wait_for(lambda: len(hook.messages) >= 3)
    assert ["overheat" in title for title, _ in hook.messages] == [True, True, False]
