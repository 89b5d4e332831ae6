"""The embedded broker, and a subscriber that hears what any other client would."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from amqtt.broker import Broker
from amqtt.client import MQTTClient

from edge_agent.simulator.demo.ports import HOST


@contextlib.asynccontextmanager
async def broker_with_subscriber(port: int, topic: str) -> AsyncIterator[MQTTClient]:
    for talkative in ("amqtt", "transitions"):  # they log every client that hangs up
        logging.getLogger(talkative).setLevel(logging.CRITICAL)
    asyncio.get_running_loop().set_exception_handler(lambda *_: None)  # and their tasks die noisily with it
    plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
    broker = Broker({"listeners": {"default": {"type": "tcp", "bind": f"{HOST}:{port}"}}, "plugins": plugins})
    subscriber = MQTTClient(config={"auto_reconnect": False, "plugins": {}})
    async with contextlib.AsyncExitStack() as stack:
        await broker.start()
        stack.push_async_callback(broker.shutdown)
        await subscriber.connect(f"mqtt://{HOST}:{port}")
        stack.push_async_callback(subscriber.disconnect)
        await subscriber.subscribe([(topic, 0)])
        yield subscriber
