"""Turns a DragomanError into a gRPC status that fits the metadata limit."""

import grpc
from google.rpc import status_pb2
from grpc_status import rpc_status

from dragoman.diagnostics import DragomanError, clipped, diagnostic
from dragoman.v1 import diagnostics_pb2 as pb

# Clients refuse more than 8 kB of metadata. The details count a third more as base64, and the
# message travels twice: inside them, and percent-encoded, which can triple it.
_MAX_FAILURE_BYTES = 4200
_MAX_MESSAGE_BYTES = 400
_MAX_PATH_BYTES = 1000

_STATUS = {
    pb.CODE_POLICY_REJECTED: grpc.StatusCode.FAILED_PRECONDITION,
    pb.CODE_STORED_STATE: grpc.StatusCode.FAILED_PRECONDITION,
    pb.CODE_RULE_BROKEN: grpc.StatusCode.FAILED_PRECONDITION,
    pb.CODE_INTERNAL: grpc.StatusCode.INTERNAL,
}


def status_of(error: DragomanError) -> grpc.Status:
    detail = pb.Failure(code=error.code, payload=error.payload)
    if error.payload:
        detail.http.CopyFrom(error.http)
    for item in error.diagnostics:
        message = clipped(item.message, _MAX_MESSAGE_BYTES)
        detail.diagnostics.append(diagnostic(item.code, _ancestor_that_fits(item.path), message))
        if detail.ByteSize() > _MAX_FAILURE_BYTES and len(detail.diagnostics) > 1:
            del detail.diagnostics[-1]
            break
    code = _STATUS.get(error.code, grpc.StatusCode.INVALID_ARGUMENT)
    status = status_pb2.Status(code=code.value[0], message=clipped(str(error), _MAX_MESSAGE_BYTES))
    status.details.add().Pack(detail)
    return rpc_status.to_status(status)


def _ancestor_that_fits(path: str) -> str:
    """A pointer cut in the middle of a key would point nowhere."""
    short = clipped(path, _MAX_PATH_BYTES)
    return path if short == path else short.rpartition("/")[0]
