"""The real daemon as a child process, with its config and state in a folder of its own."""

import asyncio
import contextlib
import ctypes
import signal
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from edge_agent.config.sections.warnings import Warnings
from edge_agent.core.text.toml_writer import table
from edge_agent.simulator.agent_config import agent_config
from edge_agent.simulator.demo.ports import HOST
from edge_agent.simulator.playback import Playback

NAME = "demo"
POLL_S = 0.25
STOP_PATIENCE_S = 10
_PR_SET_PDEATHSIG = 1


def write_config(folder: Path, playback: Playback, terminal: Path, mqtt_port: int, web_port: int) -> Path:
    """Nothing is trained. The horizon shrinks as the plant speeds up."""
    tables = (
        agent_config(playback, {"name": NAME}, {"serial": str(terminal), "listen": "0s"}, POLL_S),
        table("[mqtt]", host=HOST, port=mqtt_port, version="3.1.1"),
        table("[web]", listen=f"{HOST}:{web_port}", commands=True),
        table("[warnings]", horizon=f"{Warnings().horizon / playback.speed:g}s"),
    )
    config = folder / "agent.toml"
    config.write_text("\n".join(tables), encoding="utf-8")
    return config


@contextlib.asynccontextmanager
async def running(config: Path, log: Path) -> AsyncIterator[asyncio.subprocess.Process]:
    prctl = ctypes.CDLL(None).prctl
    with log.open("wb") as out:
        daemon = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "edge_agent", "run", "--config", config),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            start_new_session=True,  # Ctrl-C reaches the demo alone, which stops the daemon before its broker
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # even a killed demo leaves no daemon
        )
    try:
        yield daemon
    finally:
        with contextlib.suppress(ProcessLookupError):
            daemon.terminate()
            try:
                await asyncio.wait_for(daemon.wait(), STOP_PATIENCE_S)
            except TimeoutError:
                daemon.kill()
                await daemon.wait()
