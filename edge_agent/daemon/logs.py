"""Logs: readable on a terminal, and one JSON object a line anywhere else."""

import logging
import sys

import structlog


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
        logger_factory=lambda *_: _Stderr(),
    )


class _Stderr:
    def _write(self, line: str) -> None:
        try:  # noqa: SIM105
            sys.stderr.write(line + "\n")
        except OSError:
            pass  # a log on a full disk must not stop the alarm that it describes

    debug = info = warning = error = critical = _write
