import contextlib
import getpass
import json
import shutil
import socket
import subprocess
import threading
import uuid

import paho.mqtt.client as paho

from tests.support.processes import free_port, wait_for


class Mosquitto:
    """A real broker on loopback. Sessions and retained messages survive `stop` and `start`."""

    def __init__(self, folder, settings="allow_anonymous true"):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.clients = folder, free_port(), []
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npersistence true\npersistence_location {folder}/\nset_tcp_nodelay true\n"
            f"max_queued_messages 0\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )

    def start(self):
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen([program, "-c", self.folder / "mosquitto.conf"], stdout=log, stderr=log)
        wait_for(self._listening, "Mosquitto")

    def _listening(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def client(self, topic="#", prepare=None):
        self.clients.append(Client(self.port, topic, prepare))
        return self.clients[-1]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for client in self.clients:
            client.close()
        self.stop()


class Client:
    """A subscriber with a lasting session. `prepare` may set a login or TLS on the paho client."""

    def __init__(self, port, topic, prepare):
        self.messages = []
        subscribed = threading.Event()
        self.paho = paho.Client(paho.CallbackAPIVersion.VERSION2, uuid.uuid4().hex, clean_session=False)
        self.paho.on_message = lambda _client, _data, message: self.messages.append(message)
        self.paho.on_subscribe = lambda *_: subscribed.set()
        self.paho.reconnect_delay_set(0.1, 0.1)
        if prepare:
            prepare(self.paho)
        self.paho.connect("127.0.0.1", port)
        self.paho.subscribe(topic, qos=1)
        self.paho.loop_start()
        assert subscribed.wait(30)

    def raw(self, pattern):
        return [message for message in list(self.messages) if paho.topic_matches_sub(pattern, message.topic)]

    def payloads(self, pattern):
        return [json.loads(message.payload) for message in self.raw(pattern) if message.payload]

    def wait(self, pattern, accept=lambda payload: True):
        """The first JSON payload on `pattern` that `accept` likes."""
        return wait_for(lambda: next(filter(accept, self.payloads(pattern)), None), pattern)

    def publish(self, topic, payload, retain=False):
        body = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        self.paho.publish(topic, body, qos=1, retain=retain).wait_for_publish(30)

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()
