"""The process's life: signals, reload, and the service manager."""

import asyncio
import gc
import itertools
import signal
from pathlib import Path

import structlog
import uvloop

from edge_agent import __version__
from edge_agent.core.alarm_kinds import CONFIG, GATEWAY
from edge_agent.core.errors import UserError
from edge_agent.core.events import Condition
from edge_agent.core.system.model_handover import take_reload_request
from edge_agent.core.system.threads import Worker
from edge_agent.daemon.gateway import RunningGateway
from edge_agent.daemon.log_setup import capture_library_logs, configure_logs
from edge_agent.daemon.prepared_config import PreparedConfig, prepare_config
from edge_agent.daemon.systemd import notify
from edge_agent.outputs.hub import describe
from edge_agent.pipeline.pipeline import Pipeline

BEAT_S = 1
BEATS_BETWEEN_LOOKS = 5

log = structlog.get_logger()


def serve(file: Path, skip_broken_models: bool = False) -> None:
    handed_over = [prepare_config(file, skip_broken_models)]
    configure_logs(handed_over[0].config.gateway.log_level)
    capture_library_logs()
    uvloop.run(_serve(handed_over))


async def _serve(handed_over: list[PreparedConfig]) -> None:
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(lambda _, context: log.error(context["message"], exc_info=context.get("exception")))
    stop, reload = asyncio.Event(), asyncio.Event()
    for number, event in ((signal.SIGTERM, stop), (signal.SIGINT, stop), (signal.SIGHUP, reload)):
        loop.add_signal_handler(number, event.set)
    gateway = RunningGateway(handed_over.pop())  # no other reference, so that a reload frees the old models
    try:
        await gateway.start()
        gc.freeze()  # collections need not walk the imported modules again
        _announce(gateway, "started")
        keeper = asyncio.create_task(_keep(gateway, reload))
        keeper.add_done_callback(lambda _: stop.set())
        await stop.wait()
        if keeper.done():
            keeper.result()
        keeper.cancel()
    finally:
        notify("STOPPING=1")
        await gateway.stop()
    log.info("stopped")


async def _keep(gateway: RunningGateway, reload: asyncio.Event) -> None:
    disk, watcher = Worker("reload"), Worker("requests")  # a hung state folder must not hold up a reload
    state_dir = gateway.config.gateway.state_dir
    loading: asyncio.Future[PreparedConfig] | None = None
    asked: asyncio.Future[bool] | None = None  # by `retrain`, which may not signal the service
    rebuilding: asyncio.Future[Pipeline] | None = None  # for the state on a disk that came late
    for beat in itertools.count():
        if asked and asked.done():
            if asked.result():
                reload.set()
            asked = None
        if asked is None and beat % BEATS_BETWEEN_LOOKS == 0:
            asked = watcher.run(lambda: take_reload_request(state_dir))
        if reload.is_set() and loading is None:
            reload.clear()
            notify("RELOADING=1")
            loading = disk.run(lambda: _checked_config(gateway.config.file))
        if loading:
            await asyncio.wait([loading], timeout=BEAT_S)
            if loading.done():
                await _reload(gateway, loading)
                loading = rebuilding = None
        else:
            await asyncio.sleep(BEAT_S)
        if gateway.found and rebuilding is None:
            rebuilding = disk.run(lambda: Pipeline(gateway.config))
        try:
            if rebuilding and rebuilding.done():
                built, rebuilding = rebuilding, None
                await gateway.take_over(None if built.exception() else built.result())
            if await gateway.beat():
                notify("WATCHDOG=1")
        except Exception:  # the watchdog goes hungry; until it bites, the limits still alarm
            log.exception("the once-a-second chores failed")


def _checked_config(file: Path) -> PreparedConfig:
    """A reload refuses whatever `check` does, such as a register address that a PLC expects another signal at."""
    prepared = prepare_config(file)
    describe(prepared.config, prepared.pipeline.catalog)
    return prepared


async def _reload(gateway: RunningGateway, loading: asyncio.Future[PreparedConfig]) -> None:
    try:
        prepared = loading.result()
        if prepared.config.gateway.state_dir != gateway.config.gateway.state_dir:
            raise UserError(prepared.config.file, "state_dir cannot change in a reload", "Restart the service")
    except Exception as error:
        message = f"The new config was refused, and the old one runs on. {error}"
        log.error("reload refused", reason=str(error), exc_info=not isinstance(error, UserError))
        gateway.report(Condition(GATEWAY, CONFIG, True, message))
        notify("READY=1", f"STATUS={' '.join(message.split())}")
        return
    configure_logs(prepared.config.gateway.log_level)
    await gateway.reload(prepared)
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    _announce(gateway, "reloaded")


def _announce(gateway: RunningGateway, what: str) -> None:
    config = gateway.config
    counts = {"buses": len(config.bus), "signals": len(config.signals), "models": len(config.model)}
    log.info(what, gateway=config.gateway.name, version=__version__, **counts)
    notify("READY=1", "STATUS=" + ", ".join(f"{name}: {count}" for name, count in counts.items()))
