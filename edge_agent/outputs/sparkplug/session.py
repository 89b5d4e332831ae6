"""Everything between one NBIRTH and the next birth or death. It is handed a way to send, and owns no socket."""

import itertools
from collections.abc import Callable, Iterable

from edge_agent import __version__
from edge_agent.core.events import Reading
from edge_agent.outputs.live import LiveState
from edge_agent.outputs.sparkplug.payloads import BOOLEAN, INT64, REBIRTH, STRING, Metric, encode, now_ms
from edge_agent.outputs.sparkplug.tags import ReportedMetrics, device_tags, node_tags

REVIEWED_PER_BEAT = 100

Send = Callable[[str, str | None, bytes], None]  # message type, device, payload


def death_certificate(bd_seq: int) -> bytes:
    return encode([Metric("bdSeq", INT64, bd_seq, now_ms())], seq=None)


class NodeSession:
    """Sends the births as it is made."""

    def __init__(self, live: LiveState, bd_seq: int, send: Send) -> None:
        self._live, self._send = live, send
        self._seq = itertools.cycle(range(256))
        self._node = ReportedMetrics()
        self.devices: dict[str, ReportedMetrics] = {}  # those that are born
        self._touched: set[str] = set()
        sources = list(live.catalog.alarms)
        self._rota, self._share = itertools.cycle(sources), min(len(sources), REVIEWED_PER_BEAT)
        at, time_ms = live.clock(), now_ms()
        own = [
            Metric("bdSeq", INT64, bd_seq, time_ms),
            Metric(REBIRTH, BOOLEAN, False, time_ms),
            Metric("Properties/Software", STRING, f"edge-agent {__version__}", time_ms),
        ]
        self.send("NBIRTH", None, own + self._node.birth(tag for name in sources for tag in node_tags(live, name, at)))
        for device in live.config.devices:
            self._review_device(device, at)

    def send(self, kind: str, device: str | None, metrics: list[Metric], historical: bool = False) -> None:
        self._send(kind, device, encode(metrics, next(self._seq), historical))

    def reading(self, reading: Reading) -> None:
        if reading.device not in self.devices:
            self._review_device(reading.device, self._live.clock())
        elif changes := self.devices[reading.device].changes_in(reading):
            self.send("DDATA", reading.device, changes)

    def touch(self, source: str) -> None:
        """Its changes can wait for the next beat, to share a message."""
        self._touched.add(source)

    def report(self, sources: Iterable[str]) -> None:
        at = self._live.clock()
        if changes := self._node.changes(tag for source in sources for tag in node_tags(self._live, source, at)):
            self.send("NDATA", None, changes)

    def beat(self) -> None:
        """Also catches what changes with no event: a countdown, an expiry, a device that has fallen silent."""
        touched, self._touched = self._touched, set()
        self.report(sorted(touched.union(itertools.islice(self._rota, self._share))))
        at = self._live.clock()
        for device in list(self.devices):
            self._review_device(device, at)

    def _review_device(self, device: str, at: float) -> None:
        online = self._live.online(device, at)
        if online and device not in self.devices:
            self.devices[device] = ReportedMetrics()
            self.send("DBIRTH", device, self.devices[device].birth(device_tags(self._live, device, at)))
        elif not online and device in self.devices:
            del self.devices[device]
            self.send("DDEATH", device, [])
