"""What both clients ask of gRPC, and how they read its errors."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from google.rpc.status_pb2 import Status

from dragoman.diagnostics import DragomanError
from dragoman.v1.diagnostics_pb2 import Failure
from dragoman.v1.service_pb2 import DESCRIPTOR

TIMEOUT = 30.0
STREAM_TIMEOUT = 3600.0
MAX_MESSAGE_BYTES = 128 * 2**20

_SERVICE = DESCRIPTOR.services_by_name["TranslationService"]
# The name of the RPC that takes each message.
RPC_NAMES: dict[str, str] = {method.input_type.full_name: method.name for method in _SERVICE.methods}
# The service keeps no state, so every call is safe to repeat.
_RETRY_POLICY = {
    "maxAttempts": 5,
    "initialBackoff": "0.1s",
    "maxBackoff": "1s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}


def channel_options(max_message_bytes: int) -> list[tuple[str, str | int]]:
    methods = {"name": [{"service": _SERVICE.full_name}], "retryPolicy": _RETRY_POLICY}
    return [
        ("grpc.service_config", json.dumps({"methodConfig": [methods]})),
        ("grpc.max_receive_message_length", max_message_bytes),
        # gRPC's own pauses grow to two minutes, during which calls fail although the server is back.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]


def bearer(token: str) -> tuple[tuple[str, str], ...]:
    """Metadata rather than call credentials, which gRPC sends only over TLS."""
    return (("authorization", f"Bearer {token}"),) if token else ()


@contextmanager
def explained() -> Iterator[None]:
    """Turns a status that holds a Failure into a DragomanError."""
    try:
        yield
    except grpc.RpcError as error:
        failure = _failure_in(error)
        if failure is None:
            raise
        refusal = DragomanError(failure.code, failure.diagnostics)
        refusal.payload, refusal.http = failure.payload, failure.http
        raise refusal from error


def _failure_in(error: grpc.RpcError) -> Failure | None:
    failure = Failure()
    # grpc_status reads only blocking calls here. Both kinds give pairs, whatever the stubs say.
    trailers: Any = error.trailing_metadata()
    for key, value in trailers or ():
        if key == "grpc-status-details-bin" and any(
            detail.Unpack(failure) for detail in Status.FromString(value).details
        ):
            return failure
    return None
