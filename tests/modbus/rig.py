"""A master and simulated slaves joined on a fake clock. Every register says who it is and when it was read."""

import heapq
import math
from collections import Counter
from types import SimpleNamespace

from edge_agent.modbus.master import Master
from edge_agent.simulator.servers.slaves import Slaves, Wire
from tests.support.configs import config_from


def plant(units=4, blocks=(0, 200), size=8, poll="500ms", bus='serial = "/dev/none"', device=""):
    text = f'[[bus]]\nname = "line"\n{bus}\n'
    for unit in range(1, units + 1):
        text += f'[[device]]\nname = "u{unit}"\nbus = "line"\nunit = {unit}\npoll = "{poll}"\n{device}\n'
        for address in (first + step for first in blocks for step in range(size)):
            text += f'[[device.signal]]\nname = "r{address}"\naddress = {address}\ntype = "uint16"\n'
    return text


class Rig:
    """Without `registers`, each word served is a fresh serial number, so a published one can be traced."""

    def __init__(self, text, registers=None):
        self.config = config_from(text)
        self.bus = self.config.bus[0]
        self.traced = registers is None
        units = registers or {device.unit: self._serve for device in self.config.device}
        self.slaves = Slaves(units, self.bus.frames, None if self.bus.frames == "tcp" else self.bus.baud)
        self.wire = Wire(self.slaves)
        self.at = 0.0
        self.served, self.asked, self.sent, self.polls, self.problems, self.wrong = {}, [], [], [], [], []
        self._injected, self._serial, self._fresh_after = [], 0, {}
        self.hangs_up_on, self._opens_at = (), math.inf  # the units for which a TCP server closes the connection
        self.hangs_up_after_reply = None  # or how many seconds later
        self._closes_at, self._rereading, self.on_poll = math.inf, False, lambda poll: None
        self.restart()

    def restart(self):
        """A new master on the same line."""
        self.master = Master(self.bus, self.config.device, self.problems.append, self.at)
        self.master.opened(self.at)
        self._fresh_after = dict.fromkeys(self.config.devices, self.at)

    def inject(self, data, after=0.0):
        heapq.heappush(self._injected, (self.at + after, data))

    def run(self, seconds):
        """The polls that finish in that time."""
        end, first = self.at + seconds, len(self.polls)
        while True:
            if self.at >= self._opens_at:
                self._opens_at = math.inf
                self.master.opened(self.at)
            if self.at >= self._closes_at:
                self.hang_up()
            if frame := self.master.advance(self.at):
                self.sent.append((self.at, frame))
                if self.bus.frames == "tcp" and frame[6] in self.hangs_up_on:
                    self.hang_up()
                    continue
                if self._closes_at == math.inf:
                    self.wire.receive(frame, self.at)
            while self.master.results:
                self._record(*self.master.results.pop(0))
            if self._rereading:
                self._rereading = False
                continue
            assert self.master.wake > self.at, "the master would spin"
            due = min(self.master.wake, self.wire.due, self._injected[0][0] if self._injected else math.inf)
            due = min(due, self._opens_at, self._closes_at)
            if due > end:
                self.at = end
                return self.polls[first:]
            self.at = max(self.at, due)
            data = self.wire.transmit(self.at)
            while self._injected and self._injected[0][0] <= self.at:
                data += heapq.heappop(self._injected)[1]
            if data and self.master.connected:
                self.master.receive(data, self.at)
                if self.hangs_up_after_reply is not None:
                    self._closes_at = self.at + self.hangs_up_after_reply

    def read_again(self, device):
        self.master.read_again(device, self.at)
        self._rereading = True

    def run_until_request(self):
        count = len(self.sent)
        while len(self.sent) == count:
            self.run(0.0005)
        return self.sent[-1][1]

    def shares(self, seconds):
        """Each device's good values in that time, as a share of those that were due."""
        good = Counter()
        for poll in self.run(seconds):
            good[poll.device] += sum(value is not None for value in poll.values.values())
        return {each.name: good[each.name] * each.poll / seconds / len(each.signal) for each in self.config.device}

    def health(self, device=None):
        health = self.master.health(self.at)
        return health.devices[device] if device else health

    def hang_up(self):
        routine = self.master.hung_up(self.at)
        self.master.closed(self.at, None if routine else "the link was lost")
        self._opens_at = max(self.at + (0.005 if routine else 1), self.master.hang_ups.reopen_at)
        self._closes_at = math.inf

    def _serve(self, read):
        self.asked.append(read)
        words = []
        for address in range(read.address, read.address + read.quantity):
            self._serial = (self._serial + 1) % 0x10000
            self.served[self._serial] = (read.unit, read.function, address, self.at)
            words.append(self._serial)
        return words

    def _record(self, device, values, faults):
        assert list(values) == [signal.name for signal in self.config.devices[device].signal]
        assert {name for name, value in values.items() if value is None} == set(faults)
        self.polls.append(SimpleNamespace(at=self.at, device=device, values=values, faults=faults))
        for name, value in values.items():
            if self.traced and value is not None:
                *origin, at = self.served.pop(value, (None, -math.inf))
                if origin != [int(device[1:]), 3, int(name[1:])] or at < self._fresh_after[device]:
                    self.wrong.append((self.at, device, name, origin, at))
        self._fresh_after[device] = self.at
        self.on_poll(self.polls[-1])
