"""A playback as an OPC UA server, without security. Each device is an object, and its signals are read-only."""

import asyncio
import contextlib
import functools
import logging
import math
import threading
from collections.abc import Iterator

from asyncua import Server, ua

from edge_agent.config.values import Endpoint
from edge_agent.simulator.playback import Playback

NAMESPACE = "urn:edge-agent:simulator"  # the first of a server's own, so its index is 2


@contextlib.contextmanager
def serve_opcua(playback: Playback, host: str, port: int) -> Iterator[str]:
    """Yields its address."""
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        server = loop.run_until_complete(_start(playback, Endpoint((host, port))))
        thread = threading.Thread(target=loop.run_forever, name="opcua", daemon=True)
        thread.start()
        try:
            yield f"opc.tcp://{Endpoint((host, server.bserver.port))}"
        finally:
            asyncio.run_coroutine_threadsafe(server.stop(), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


async def _start(playback: Playback, endpoint: Endpoint) -> Server:
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://{endpoint}")
    server.set_server_name("edge-agent simulator")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    server.set_identity_tokens([ua.AnonymousIdentityToken])
    index = await server.register_namespace(NAMESPACE)
    values = functools.lru_cache(1)(lambda _: playback.values())  # once for all the nodes of a request

    def read(device: str, name: str, *_: object) -> ua.DataValue:
        if math.isfinite(value := values(round(playback.elapsed_s, 2))[device][name]):
            return ua.DataValue(ua.Variant.double(value))
        return ua.DataValue(StatusCode=ua.StatusCode(ua.StatusCodes.BadSensorFailure))

    objects = server.nodes.objects
    for device, signals in playback.values().items():
        parent = await objects.add_object_with_id(ua.NodeId(device, index), ua.QualifiedName(device, index))
        for name in signals:
            node = ua.NodeId(f"{device}.{name}", index)
            await parent.add_variable_with_id(node, ua.QualifiedName(name, index), ua.Variant.double(0.0))
            server.set_attribute_value_callback(node, functools.partial(read, device, name))
    await server.start()
    return server
