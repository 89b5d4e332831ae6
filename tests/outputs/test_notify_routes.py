"""Who is sent what, and when, on a handed-in clock."""

import random
from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from edge_agent.core.errors import UserError
from edge_agent.core.events import Advice
from edge_agent.outputs.notify import routes
from edge_agent.outputs.notify.routes import Route, RouteState
from edge_agent.outputs.notify.sending import Address, SendResult, read_addresses
from edge_agent.outputs.notify.wording import compose
from tests.outputs.plant import BEARING, alarm, forecast, live_state, reading, signal_state, wait_out
from tests.support.rigs.pipeline import START


class Post:
    """A route whose services answer at once. `sent` has, by URL, each message's second and occurrences."""

    def __init__(self, keys="", urls="a"):
        self.tables, self.urls = live_state(f'[[notify]]\nurl_file = "u"\n{keys}\n').config.notify, urls
        self.at, self.down, self.sent, self.alarms = 0, set(), {url: [] for url in urls}, {}
        self.route = Route(self.tables)
        self.restart()

    @property
    def now(self):
        return START + timedelta(seconds=self.at)

    def restart(self):
        saved, self.route = msgspec.json.encode(self.route.state), Route(self.tables)
        self.route.recall(msgspec.json.decode(saved, type=RouteState))
        self.route.readdress([Address(url, "line") for url in self.urls])
        for latest in self.alarms.values():
            self.route.note(latest, self.at, self.now)

    def change(self, occurrence, change="raised", kind="overheat", signal=BEARING):
        self.alarms[signal, kind] = replace(alarm(kind, signal, change), occurrence=occurrence, time=self.now)
        self.route.note(self.alarms[signal, kind], self.at, self.now)

    def wait(self, seconds):
        for _ in range(seconds):
            self.at += 1
            for recipient, notices in self.route.due(self.at):
                url = recipient.address.url
                failed = bool(notices) and url in self.down
                recipient.settle(notices, SendResult("down" if failed else None), self.at)
                if notices and not failed:
                    self.sent[url].append((self.at, [notice.alarm.occurrence for notice in notices]))

    def told(self, url="a"):
        return [occurrence for _, occurrences in self.sent[url] for occurrence in occurrences]


def test_every_address_hears_of_every_occurrence_once_through_outages_and_restarts():
    for seed in range(20):
        chance, post, raised = random.Random(seed), Post(urls="ab"), []
        for number in range(60):
            signal = chance.choice("xyz")
            if (latest := post.alarms.get((signal, "overheat"))) and latest.active:
                post.change(latest.occurrence, chance.choice(["cleared", "acknowledged", "shelved"]), signal=signal)
            else:
                raised.append(str(number))
                post.change(raised[-1], signal=signal)
            post.down = {url for url in "ab" if chance.random() < 0.3}
            post.wait(chance.choice([0, 1, 5, 40]))
            if chance.random() < 0.2:
                post.restart()
        post.down = set()
        post.wait(130)
        assert post.told("a") == post.told("b") == raised
        assert not post.route.state.owed


@pytest.mark.parametrize(("answer", "sent"), [(None, [(601, ["1"])]), ("acknowledged", []), ("cleared", [])])
def test_only_what_still_stands_unacknowledged_escalates_and_a_restart_keeps_its_time(answer, sent):
    post = Post('after = "10m"')
    post.change("1")
    post.wait(300)
    post.restart()
    if answer:
        post.change("1", answer)
    post.wait(400)
    post.restart()
    post.wait(700)
    assert post.sent["a"] == sent


def test_kinds_and_signals_choose_but_the_test_alarm_reaches_everyone():
    post = Post('kinds = ["overheat"]\nsignals = ["head.*"]')
    post.change("chosen")
    post.change("other kind", kind="sensor")
    post.change("other signal", signal="drive.t")
    post.change("test", kind="test", signal="gateway")
    post.wait(5)
    assert post.sent["a"] == [(1, ["chosen"]), (2, ["test"])]


def test_a_flood_is_one_message_with_the_most_urgent_first():
    post = Post()
    for number in range(500):
        post.change(str(number), kind="sensor", signal=f"d.s{number}")
    post.change("hot")
    post.wait(5)
    ((_, occurrences),) = post.sent["a"]
    assert (occurrences[0], len(occurrences)) == ("hot", 501)


def test_chatter_is_slowed_to_a_message_a_minute_and_never_delays_an_overheat():
    post = Post()
    for number in range(300):
        post.change(str(number), kind="sensor")
        post.wait(2)
    assert len(post.sent["a"]) <= routes.BURST + 10
    post.change("hot")
    post.wait(1)
    assert "hot" in post.told()
    assert len(post.told()) == 301


def test_a_service_that_keeps_failing_is_named_to_the_others_only():
    post = Post(urls="ab")
    post.down = {"a"}
    post.change("hot")
    post.wait(35)
    assert [recipient.failing for recipient in post.route.recipients] == [True, False]
    post.change("outage", kind="notify", signal="gateway")
    post.wait(2)
    post.down = set()
    post.wait(60)
    assert (post.told("a"), post.told("b")) == (["hot"], ["hot", "outage"])


def test_a_full_queue_keeps_the_most_urgent(monkeypatch):
    monkeypatch.setattr(routes, "MOST_OWED", 3)
    post = Post()
    post.change("hot")
    for number in range(9):
        post.change(str(number), kind="sensor")
    post.wait(5)
    assert post.told() == ["hot", "7", "8"]


def test_a_message_has_the_machine_value_limit_time_left_cause_and_advice():
    live, warning = live_state(), alarm("early-warning")
    expected = replace(forecast(), limit=65, advice=Advice("head.rpm", 7000), cause="head.rpm rose")
    for event in (signal_state(limits={"high": 65}, recipe="steel"), reading(), expected, warning):
        live.update(event)
    wait_out(live, 0)
    message = compose(live, [warning], 0)
    assert message.title == "test: early-warning on head.bearing"
    assert message.body.splitlines()[2:7] == [
        "Now: 61.5 °C",
        "Limit: 65 °C (recipe steel)",
        "Time left: 9 min",
        "Cause: head.rpm rose",
        "Advice: Hold head.rpm at 7000 or less",
    ]
    live.update(alarm("early-warning", change="cleared"))
    late = compose(live, [warning, *[alarm("sensor")] * 50], 600)
    assert late.title.endswith("unacknowledged after 10 min, and 50 more")
    assert "since ended" in late.body and "Time left" not in late.body and late.body.endswith("And 40 sensor")


def test_a_url_file_as_notepad_saves_it_is_read(tmp_path):
    (file := tmp_path / "u").write_bytes(b"\xef\xbb\xbf# shift\r\n\r\n json://a/secret \r\njson://b\r\njson://b")
    addresses = read_addresses(file)
    assert [address.url for address in addresses] == ["json://a/secret", "json://b"]
    assert "secret" not in repr(addresses)


@pytest.mark.parametrize(
    ("keys", "words"),
    [('kinds = ["overhet"]', 'Did you mean "overheat"'), ("signals = []", "empty"), ('after = "8d"', "at most")],
)
def test_a_table_that_cannot_work_is_refused(keys, words):
    with pytest.raises(UserError, match=words):
        Post(keys)
