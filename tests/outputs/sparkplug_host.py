"""A host application that decodes with pysparkplug, and holds every message to the specification's rules."""

import fcntl
import json
import subprocess
import sys
from types import SimpleNamespace

from tests.support.processes import wait_for

PYSPARKPLUG = "pysparkplug==0.6.1"
DECODER = """
import dataclasses, json, sys
from pysparkplug import Topic, _protobuf

for line in sys.stdin:
    topic, raw = json.loads(line)
    topic, raw = Topic.from_str(topic), bytes.fromhex(raw)
    payload, metrics = topic.message_type.payload.decode(raw), []
    decoded = [payload.bd_seq_metric] if topic.message_type == "NDEATH" else getattr(payload, "metrics", ())
    plain = _protobuf.Payload.FromString(raw)
    for metric, own in zip(decoded, plain.metrics):
        values = [value.string_value or value.int_value for value in own.properties.values]
        extra = {"datatype": metric.datatype.name, "properties": dict(zip(own.properties.keys, values))}
        metrics.append(dataclasses.asdict(metric) | extra)
    seq = plain.seq if plain.HasField("seq") else None
    print(json.dumps(dict(kind=topic.message_type, device=topic.device_id, seq=seq, metrics=metrics)), flush=True)
"""


def start_decoder(folder):
    """pysparkplug pins an older paho, so it gets a venv of its own, made once."""
    python, done = folder / "venv/bin/python", folder / PYSPARKPLUG
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and python.exists()):
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder / "venv"], check=True)
            subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", PYSPARKPLUG], check=True)
            done.touch()
    return subprocess.Popen([python, "-c", DECODER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


class Host:
    def __init__(self, broker, decoder):
        self.client, self.decoder, self.log, self.read = broker.client("spBv1.0/#"), decoder, [], 0
        self.born, self.seq = {}, None  # device, or None for the node -> metric -> type

    def next(self, kind, device=None):
        """The next such message after the one last returned."""

        def find():
            found = (
                n for n, one in enumerate(self.all()) if n >= self.read and (one.kind, one.device) == (kind, device)
            )
            return next(found, -1) + 1

        self.read = wait_for(find, kind)
        return self.log[self.read - 1]

    def all(self):
        sent = [one for one in self.client.raw("#") if "/STATE/" not in one.topic and "/NCMD/" not in one.topic]
        for raw in sent[len(self.log) :]:
            print(json.dumps([raw.topic, raw.payload.hex()]), file=self.decoder.stdin, flush=True)
            message = SimpleNamespace(**json.loads(self.decoder.stdout.readline()))
            message.values = {metric["name"]: metric["value"] for metric in message.metrics}
            assert not raw.retain and raw.qos == (message.kind == "NDEATH")
            self._check(message)
            self.log.append(message)
        return self.log

    def metrics(self, name, historical=None):
        found = [metric for message in self.all() for metric in message.metrics if metric["name"] == name]
        return [metric["value"] for metric in found if historical in (None, metric["is_historical"])]

    def _check(self, message):
        types = {metric["name"]: metric["datatype"] for metric in message.metrics}
        assert all(metric["timestamp"] and metric["is_null"] == (metric["value"] is None) for metric in message.metrics)
        if message.kind == "NDEATH":
            assert message.seq is None and types == {"bdSeq": "INT64"}
            self.born = {}
            return
        assert message.seq == (0 if message.kind == "NBIRTH" else (self.seq + 1) % 256)
        self.seq = message.seq
        if message.kind == "NBIRTH":
            assert (types["bdSeq"], message.values["Node Control/Rebirth"]) == ("INT64", False)
            self.born = {None: types}
        elif message.kind == "DBIRTH":
            assert None in self.born and message.device not in self.born
            self.born[message.device] = types
        elif message.kind == "DDEATH":
            del self.born[message.device]
        else:
            assert types and types.items() <= self.born[message.device].items()
