import json
import os
import socket

from tests.support.processes import AGENT, wait_for


class Site:
    """A config file and the daemon that runs it, with a stand-in for systemd's notification socket."""

    def __init__(self, folder, broker, processes):
        self.file, self.broker, self.processes = folder / "agent.toml", broker, processes
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind("")
        self._socket.setblocking(False)
        self._notes = []

    def write(self, text, mqtt=""):
        self.file.write_text(f'[gateway]\nname = "t"\n[mqtt]\nport = {self.broker.port}\n{mqtt}\n{text}')

    def start(self, *options, agent=AGENT):
        self._notes.clear()
        environment = os.environ | {"NOTIFY_SOCKET": "@" + self._socket.getsockname()[1:].decode()}
        self.process = self.processes.start("run", "--config", self.file, *options, agent=agent, env=environment)
        self.wait_note("READY=1")
        return self.process

    def notes(self):
        while True:
            try:
                self._notes += self._socket.recv(4096).decode().splitlines()
            except BlockingIOError:
                return self._notes

    def wait_note(self, note, count=1):
        wait_for(lambda: self.notes().count(note) >= count or self.process.poll() is not None, note)
        assert self.notes().count(note) >= count, self.process.log.read_text()

    def log(self):
        lines = self.process.log.read_text().splitlines()
        assert not (plain := [line for line in lines if not line.startswith("{")]), plain
        return [json.loads(line) for line in lines]

    def close(self):
        self._socket.close()
