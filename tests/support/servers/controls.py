"""An MTConnect agent and an OPC UA server whose values a test sets, and a source on a loop of its own."""

import asyncio
import contextlib
import itertools
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import uvloop
from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole

from edge_agent.sources.running import Sources
from tests.support.configs import config_from
from tests.support.processes import free_port, wait_for


def observation(tag, name, text="", sequence=1, **more):
    keys = {"dataItemId": f"{name}_id", "name": name, "timestamp": "2016-05-02T21:04:14Z", "sequence": sequence} | more
    return f"<{tag} {' '.join(f'{key}={str(value)!r}' for key, value in keys.items())}>{text}</{tag}>"


def machine(name, samples="", events="", conditions=""):
    return (
        f'<DeviceStream name="{name}" uuid="{name}-uuid"><ComponentStream component="Device" componentId="{name}">'
        f"<Samples>{samples}</Samples><Events>{events}</Events><Condition>{conditions}</Condition>"
        "</ComponentStream></DeviceStream>"
    )


def streams(*machines, version="1.3", instance=1):
    return (
        f'<?xml version="1.0" encoding="UTF-8"?><MTConnectStreams xmlns="urn:mtconnect.org:MTConnectStreams:{version}">'
        f'<Header instanceId="{instance}"/><Streams>{"".join(machines)}</Streams></MTConnectStreams>'
    )


class Agent:
    """`current` and `probe` are documents, or functions that answer the request themselves."""

    def __init__(self, current="", tls=None):
        self.current, self.probe, self.paths, self.links, self.port = current, "", [], [], free_port()
        self.url, self._tls = f"http{'s' * bool(tls)}://127.0.0.1:{self.port}", tls

    def start(self):
        agent = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def handle(self):
                agent.links.append(self.connection)
                with contextlib.suppress(OSError):
                    super().handle()

            def do_GET(self):
                agent.paths.append(self.path)
                reply = agent.probe if self.path.endswith("probe") else agent.current
                reply(self) if callable(reply) else self.answer(reply)

            def answer(self, text, status=200):
                body = text.encode()
                self.wfile.write(b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body))

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        for link in self.links:
            with contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Loop:
    def __init__(self):
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def close(self):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class Plc:
    """Its nodes are "ns=2;s=NAME". With a certificate it also offers security. `admit` judges each login."""

    def __init__(self, cert_file=None, key_file=None):
        self.url, self._loop, self._nodes = f"opc.tcp://127.0.0.1:{free_port()}", Loop(), {}
        self.admit = lambda **_: True
        self.server = Server(user_manager=self)
        self._loop.run(self.server.init())
        self._loop.run(self.server.register_namespace("urn:test:plc"))
        self.server.set_endpoint(self.url)
        self.policies = [ua.SecurityPolicyType.NoSecurity]
        if cert_file:
            self._loop.run(self.server.load_certificate(cert_file))
            self._loop.run(self.server.load_private_key(key_file))
            self.policies += [
                ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
                ua.SecurityPolicyType.Basic256Sha256_Sign,
            ]
        self.server.set_security_policy(self.policies)

    def get_user(self, _server, **login):
        return User(role=UserRole.User) if self.admit(**login) else None

    def set(self, name, value, status="Good", kind=None):
        held = ua.DataValue(ua.Variant.from_python(value, kind), ua.StatusCode.from_name(status))
        node = ua.NodeId(name, 2)
        if name not in self._nodes:
            label = ua.QualifiedName(str(name), 2)
            self._loop.run(self.server.nodes.objects.add_variable_with_id(node, label, ua.Variant.double(0.0)))
        self._nodes[name] = held
        self.server.set_attribute_value_callback(node, lambda *_: self._nodes[name])

    def start(self):
        self._loop.run(self.server.start())
        return self

    def stop(self):
        """Only its socket and connections end: building a server anew takes a second."""
        self._loop.run(self.server.bserver.stop())

    def resume(self):
        self._loop.run(self.server.bserver.start())

    @contextlib.contextmanager
    def hung(self):
        woken = threading.Event()
        self._loop._loop.call_soon_threadsafe(woken.wait)
        try:
            yield
        finally:
            woken.set()

    __enter__ = start

    def __exit__(self, *_):
        self._loop.run(self.server.stop())
        self._loop.close()


class Polled:
    """What the sources of a config hand in. A reading is {signal: its value, or the reason for none}."""

    def __init__(self, text):
        self.readings, self.conditions, self._loop = [], [], Loop()
        self.sources, self._config = Sources(self), config_from(text)

    def emit(self, device, values, faults, sampled=None):
        assert faults.keys() == {name for name, value in values.items() if value is None}
        self.readings.append((device, values | faults))

    def report(self, condition):
        self.conditions.append(condition)

    def next(self, device="cnc"):
        """A reading whose request was sent after this call."""
        seen = len(self.readings)
        return wait_for(lambda: [each for name, each in self.readings[seen:] if name == device][1:], "a reading")[0]

    def until(self, **wanted):
        seen = len(self.readings)
        wait_for(lambda: any(wanted.items() <= each.items() for _, each in self.readings[seen:]), wanted)

    def problem(self, words=""):
        """The message of the bus alarm, once one stands that has these words."""
        wait_for(lambda: any(each.active and words in each.message for each in self.conditions[-1:]), words)
        return self.conditions[-1].message

    def recovered(self):
        wait_for(lambda: self.conditions and not self.conditions[-1].active, "the alarm to clear")

    @property
    def alarms(self):
        states = [False, *(each.active for each in self.conditions)]
        return sum(now and not before for before, now in itertools.pairwise(states))

    def __enter__(self):
        async def start():
            self.sources.configure(self._config)

        self._loop.run(start())
        return self

    def __exit__(self, *_):
        self._loop.run(self.sources.stop())
        self._loop.close()
