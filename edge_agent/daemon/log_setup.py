"""Logs: readable on a terminal, and one JSON object a line anywhere else."""

import atexit
import contextlib
import functools
import logging
import os
import queue
import select
import sys
import threading
import time

import structlog

MOST_WAITING = 5000  # lines
FLUSH_S = 1


def configure_logs(level: str) -> None:
    processors: list[structlog.typing.Processor] = [structlog.processors.add_log_level]
    if sys.stderr.isatty():
        processors += [
            structlog.processors.TimeStamper(fmt="%H:%M:%S", utc=False),
            structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback, sort_keys=False),
        ]
    else:
        processors += [
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(ensure_ascii=False),
        ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=lambda *_: _stderr(),
    )


def capture_library_logs() -> None:
    """Their lines and warnings would otherwise be plain text, and be written on the event loop."""
    logging.basicConfig(handlers=[_LibraryLines()], force=True)
    logging.captureWarnings(True)


class _LibraryLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        write = structlog.get_logger().error if record.levelno >= logging.ERROR else structlog.get_logger().warning
        with contextlib.suppress(TypeError, ValueError):  # a line that cannot be formatted must not fail its library
            write(record.getMessage().strip(), library=record.name, exc_info=record.exc_info)


class _Stderr:
    """Writes on a thread, and drops what does not fit, since a log that nobody reads must not stop the polling."""

    def __init__(self) -> None:
        self._lines: queue.Queue[str] = queue.Queue(MOST_WAITING)
        self._dropped = 0
        threading.Thread(target=self._drain, name="log", daemon=True).start()

    def _write(self, line: str) -> None:
        try:
            self._lines.put_nowait(line)
        except queue.Full:
            self._dropped += 1

    debug = info = warning = error = critical = _write

    def flush(self) -> None:
        deadline = time.monotonic() + FLUSH_S
        while self._lines.unfinished_tasks and time.monotonic() < deadline:
            select.select([], [], [], 0.005)  # `time.sleep` fails under libfaketime, which the clock tests use

    def _drain(self) -> None:
        while True:
            data = (self._lines.get() + "\n").encode(errors="replace")
            with contextlib.suppress(OSError):  # a full disk
                while data:
                    data = data[os.write(2, data) :]  # sys.stderr has a lock that would hold up the exit
            if self._dropped and self._lines.empty():
                dropped, self._dropped = self._dropped, 0
                structlog.get_logger().warning("log lines were dropped, since nothing was reading them", count=dropped)
            self._lines.task_done()


@functools.cache
def _stderr() -> _Stderr:
    stderr = _Stderr()
    atexit.register(stderr.flush)
    return stderr
