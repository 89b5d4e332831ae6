import asyncio
import inspect
import threading

import uvloop

from edge_agent.core.events import Reading
from edge_agent.mqtt.uplink import Uplink
from edge_agent.outputs.output import OutputContext
from edge_agent.store.store import Store
from tests.outputs.plant import wait_out


def ignore(*_):
    pass


class Rig:
    """One output, with a real store and uplink, on a loop in a thread, so that a test can use blocking clients."""

    def __init__(self, kind, live, broker=None):
        self.kind, self.live, self.broker = kind, live, broker
        self.loop = uvloop.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()

    def carry_out(self, command):
        pass

    def call(self, function, *arguments):
        async def there():
            result = function(*arguments)
            return await result if inspect.iscoroutine(result) else result

        return asyncio.run_coroutine_threadsafe(there(), self.loop).result(60)

    def start(self):
        self.output = self.kind(self.live)
        self.context = OutputContext(self.store, self.uplink, lambda command: self.carry_out(command), ignore)
        self.call(self._start, self.context)

    def reload(self):
        self.stop()
        self.output = self.kind(self.live)
        self.call(self._start, self.context)

    async def _start(self, context):
        await self.output.start(context)
        self.running = True

    def stop(self):
        self.running = False
        self.call(self.output.stop)

    def post(self, *events):
        self.call(self._post, events)

    async def _post(self, events):
        for event in events:
            if isinstance(event, Reading):
                event.seq = self.store.next_seq(event.device)
            self.store.append(event)
            await self.store.alarms_announced()
            self.live.update(event)
            if self.running:
                self.output.handle(event)

    def beat(self, after=1):
        self.call(self._beat, after)

    def _beat(self, after):
        wait_out(self.live, after)
        self.output.beat()

    def __enter__(self):
        self.store = self.call(Store, self.live.config, ignore)
        self.uplink = self.call(Uplink, self.live.config)
        if self.broker:
            self.call(self.uplink.start)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.call(self.uplink.stop)
        self.call(self.store.close)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
