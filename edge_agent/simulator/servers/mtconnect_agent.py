"""A playback as an MTConnect 2.0 agent that answers `probe` and `current`. Each device is a machine."""

import contextlib
import itertools
import math
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit
from xml.etree.ElementTree import Element, SubElement, tostring

from edge_agent.config.values import Endpoint
from edge_agent.simulator.playback import Playback

EXTENSION = "urn:edge-agent:simulator"  # a column of a recording has no standard type


class _Agent:
    def __init__(self, playback: Playback) -> None:
        self._playback, self._instance, self._sequence = playback, str(int(time.time())), itertools.count(1)

    def answer(self, path: str) -> tuple[int, Element]:
        machine, _, request = unquote(urlsplit(path).path).strip("/").rpartition("/")
        machines = {name: values for name, values in self._playback.values().items() if machine in ("", name)}
        if machines and request == "current":
            return 200, self._current(machines)
        if machines and request in ("probe", ""):
            return 200, self._probe(machines)
        root, errors = self._document("Error", "Errors")
        SubElement(errors, "Error", errorCode="UNSUPPORTED" if machines else "NO_DEVICE").text = "Ask for /current"
        return 404, root

    def _document(self, kind: str, body: str) -> tuple[Element, Element]:
        root = Element(f"MTConnect{kind}", {"xmlns": f"urn:mtconnect.org:MTConnect{kind}:2.0", "xmlns:x": EXTENSION})
        header = {"creationTime": _now(), "sender": "edge-agent", "version": "2.0.0.0", "bufferSize": "1"}
        SubElement(root, "Header", header, instanceId=self._instance)
        return root, SubElement(root, body)

    def _probe(self, machines: dict[str, dict[str, float]]) -> Element:
        root, devices = self._document("Devices", "Devices")
        for machine, values in machines.items():
            items = SubElement(SubElement(devices, "Device", id=machine, name=machine, uuid=machine), "DataItems")
            SubElement(items, "DataItem", id=f"{machine}-avail", category="EVENT", type="AVAILABILITY")
            for name in values:
                SubElement(items, "DataItem", id=f"{machine}.{name}", name=name, category="SAMPLE", type="x:VALUE")
        return root

    def _current(self, machines: dict[str, dict[str, float]]) -> Element:
        root, streams = self._document("Streams", "Streams")
        now = _now()

        def observe(group: Element, tag: str, text: str, **keys: str) -> None:
            SubElement(group, tag, keys, timestamp=now, sequence=str(next(self._sequence))).text = text

        for machine, values in machines.items():
            stream = SubElement(streams, "DeviceStream", name=machine, uuid=machine)
            component = SubElement(stream, "ComponentStream", component="Device", name=machine, componentId=machine)
            samples = SubElement(component, "Samples")
            for name, value in values.items():
                text = repr(value) if math.isfinite(value) else "UNAVAILABLE"
                observe(samples, "x:Value", text, dataItemId=f"{machine}.{name}", name=name)
            observe(SubElement(component, "Events"), "Availability", "AVAILABLE", dataItemId=f"{machine}-avail")
        return root


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


@contextlib.contextmanager
def serve_mtconnect(playback: Playback, host: str, port: int) -> Iterator[str]:
    """Yields its address."""
    agent = _Agent(playback)

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm, timeout = "HTTP/1.1", True, 60

        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            status, document = agent.answer(self.path)
            body = tostring(document, "utf-8", xml_declaration=True)
            self.send_response(status)
            self.send_header("Content-Type", "text/xml")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer((host, port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), name="mtconnect", daemon=True).start()
        try:
            yield f"http://{Endpoint((host, server.server_address[1]))}"
        finally:
            server.shutdown()
