import contextlib
import socket
import threading
import time


class Relay:
    """A loopback TCP relay to a broker, which can go dead without closing or play a broker that has only 3.1.1."""

    def __init__(self, broker_port, version_5="pass", delay_s=0):
        self._delay_s = delay_s
        self.version_5 = version_5  # or "ignore", "refuse", "hang up"
        self.dead, self.versions = False, []
        self._broker_port, self._sockets, self._era = broker_port, [], 0
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        self._spawn(self._accept)

    def cut(self):
        """Connections made until `mend` swallow everything, for ever."""
        self.dead = True
        self._era += 1

    def mend(self):
        self.dead = False

    def _spawn(self, work, *arguments):
        def run():
            with contextlib.suppress(OSError, ValueError):
                work(*arguments)

        threading.Thread(target=run, daemon=True).start()

    def _accept(self):
        while True:
            self._sockets.append(client := self._server.accept()[0])
            self._spawn(self._serve, client)

    def _serve(self, client):
        connect = client.recv(65536)
        self.versions.append(version := connect[connect.index(b"MQTT") + 4])
        if self.dead:
            return
        if version == 5 and self.version_5 != "pass":
            if self.version_5 == "refuse":
                client.sendall(b"\x20\x02\x00\x01")
            if self.version_5 != "ignore":
                client.shutdown(socket.SHUT_RDWR)
            return
        self._sockets.append(broker := socket.create_connection(("127.0.0.1", self._broker_port)))
        for end in (client, broker):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        time.sleep(self._delay_s)
        broker.sendall(connect)
        self._spawn(self._relay, broker, client, self._era)
        self._relay(client, broker, self._era)

    def _relay(self, source, target, era):
        while (data := source.recv(65536)) and era == self._era:
            target.sendall(data)
        if era == self._era:
            target.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for end in (self._server, *self._sockets):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
