"""Runs the gRPC server until it is told to stop."""

import asyncio
import signal

import grpc
import structlog
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from dragoman.profiles import Profiles
from dragoman.server.service import SERVICE, handlers

_MAX_MESSAGE_BYTES = 128 * 2**20
_GRACE_SECONDS = 10
_OPTIONS = [
    ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
    # It is on by default, and lets a second server bind the same port in silence.
    ("grpc.so_reuseport", 0),
]

_log = structlog.get_logger()


class CannotListen(Exception):
    """The address is malformed, in use, or not this machine's."""


async def serve(address: str, profiles: Profiles) -> None:
    server = grpc.aio.server(handlers=[handlers(profiles)], options=_OPTIONS)
    health_service = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(health_service, server)
    reflection.enable_server_reflection([SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    try:
        port = server.add_insecure_port(address)
    except RuntimeError:
        raise CannotListen(f"cannot listen on {address}: in use, or not a local address") from None

    stop = asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
    await health_service.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
    await server.start()
    _log.info("listening", address=f"{address.rpartition(':')[0]}:{port}")

    await stop.wait()
    _log.info("stopping")
    await health_service.enter_graceful_shutdown()
    await server.stop(_GRACE_SECONDS)
