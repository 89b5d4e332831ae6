"""The event loop's shell around a bus's master: its port, its timer, and reopening for ever."""

import asyncio
import contextlib
import math
import os
import threading
from collections.abc import Callable, Sequence
from time import monotonic

import structlog

from edge_agent.config.sections.device import Device
from edge_agent.config.sections.modbus import ModbusBus
from edge_agent.core.health import BusHealth
from edge_agent.modbus.master import Master, OnProblem
from edge_agent.modbus.port import Port, close_port, open_port
from edge_agent.modbus.timer import Timer

REOPEN_EVERY, RECONNECT_EVERY = 1.0, 0.05  # after a fault; after a routine hang-up
STALLED_AFTER = 5.0
OPEN_HANGS_AFTER = 5.0

OnPoll = Callable[[str, dict[str, float | None], dict[str, str]], None]
log = structlog.get_logger()


class Poller:
    def __init__(self, bus: ModbusBus, devices: Sequence[Device], on_poll: OnPoll, on_problem: OnProblem) -> None:
        self._bus, self._on_poll = bus, on_poll
        self._master = Master(bus, devices, on_problem, monotonic())
        self._port: Port | None = None
        self._fd = -1
        self._opens = 0
        self._running = False
        self._reopening: asyncio.TimerHandle | None = None
        self._opener: threading.Thread | None = None
        self._idle = not devices

    def start(self) -> None:
        if self._idle:
            return
        self._loop, self._timer, self._running = asyncio.get_running_loop(), Timer(), True
        self._loop.add_reader(self._timer.fd, self._on_timer)
        self._open()

    async def stop(self) -> None:
        """On return the port is free for a successor."""
        if not self._running:
            return
        self._running = False
        if self._reopening:
            self._reopening.cancel()
        self._loop.remove_reader(self._timer.fd)
        self._timer.close()
        self._close()
        if self._bus.serial and self._opener:
            self._opener.join(REOPEN_EVERY)
            await asyncio.sleep(0)  # lets a port that was just being opened be closed again

    def read_again(self, device: str) -> None:
        """One extra poll of it, at once. May be called from `on_poll`."""
        self._master.read_again(device, monotonic())
        if self._running and self._master.wake < self._timer.at:
            self._timer.set(self._master.wake)

    def health(self) -> BusHealth:
        health = self._master.health(monotonic())
        health.reopens = max(self._opens - 1, 0)
        return health

    def stalled(self, at: float) -> bool:
        return self._running and at - self._master.wake > STALLED_AFTER

    def _open(self) -> None:
        """Name lookup, connecting and USB drivers all block; a daemon thread cannot hold up the exit."""

        def work() -> None:
            result: Port | Exception
            try:
                result = open_port(self._bus)
            except Exception as error:  # whatever it is, it is reported and tried again
                result = error
            with contextlib.suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._on_opened, result)

        self._opener = threading.Thread(target=work, name=f"open {self._bus.name}", daemon=True)
        self._opener.start()
        self._reopening = self._loop.call_later(OPEN_HANGS_AFTER, self._on_open_hangs)

    def _on_open_hangs(self) -> None:
        cure = "Replug the adapter" if self._bus.serial else "Check the name server, or give an IP address"
        self._master.closed(monotonic(), f"{self._bus.serial or self._bus.tcp}: opening it hangs. {cure}.")
        self._advance(monotonic())

    def _on_opened(self, result: Port | Exception) -> None:
        if self._reopening:
            self._reopening.cancel()
        if not self._running:
            if not isinstance(result, Exception):
                result.close()
            return
        if isinstance(result, Exception) and self._master.expects_link(monotonic()):
            self._reopening = self._loop.call_later(RECONNECT_EVERY, self._open)
        elif isinstance(result, Exception):
            self._reopen(str(result))
        else:
            self._port, self._fd = result, result.fileno()
            self._opens += 1
            self._loop.add_reader(self._fd, self._on_readable)
            self._master.opened(monotonic())
        self._advance(monotonic())

    def _close(self) -> None:
        """At once, or a replugged adapter would come back under another name."""
        if self._port:
            self._loop.remove_reader(self._fd)
            close_port(self._port)
            self._port = None

    def _reopen(self, problem: str | None) -> None:
        self._close()
        wait = REOPEN_EVERY if problem else max(self._master.hang_ups.reopen_at - monotonic(), 0)
        self._reopening = self._loop.call_later(wait, self._open)
        self._master.closed(monotonic(), problem)

    def _lose(self, why: str) -> None:
        routine = self._bus.tcp and self._master.hung_up(monotonic())
        cure = "Check the adapter" if self._bus.serial else "Check the framing, and that it takes one more client"
        self._reopen(None if routine else f"{self._bus.serial or self._bus.tcp}: the link was lost ({why}). {cure}.")

    def _on_timer(self) -> None:
        self._timer.set(math.inf)
        if self._port:
            self._on_readable()  # a reply that came while the loop was busy is not late
        else:
            self._advance(monotonic())

    def _on_readable(self) -> None:
        try:
            data = os.read(self._fd, 4096)
        except BlockingIOError:
            pass
        except OSError as error:
            self._lose(str(error.strerror))
        else:
            if data:
                self._master.receive(data, monotonic())
            else:
                self._lose("closed at the other end")
        self._advance(monotonic())

    def _advance(self, at: float) -> None:
        master = self._master
        if frame := master.advance(at):
            try:
                os.write(self._fd, frame)
            except BlockingIOError:
                pass  # a stalled driver: the request times out, and the silence reopens the port
            except OSError as error:
                self._lose(str(error.strerror))
                master.advance(at)
        if master.wants_reopen and self._port:
            self._reopen(None)
            master.advance(at)
        if master.wake < self._timer.at:  # waking early is harmless, so most requests leave the timer alone
            self._timer.set(master.wake)
        if results := master.results:
            master.results = []
            for result in results:
                try:
                    self._on_poll(*result)
                except Exception:
                    log.exception("a reading could not be handled", device=result[0])
