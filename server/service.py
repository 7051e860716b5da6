"""The RPCs of TranslationService. They only move bytes to the pipeline and back."""

import asyncio
import time
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeAlias, TypeVar

import grpc
import structlog
from google.protobuf.message import DecodeError, Message

from dragoman.diagnostics import DragomanError, failure
from dragoman.pipeline.checks import drive
from dragoman.pipeline.lowering import lower_schema
from dragoman.pipeline.replies import reply_context
from dragoman.pipeline.retry import retry
from dragoman.pipeline.streams import StreamTranslator
from dragoman.pipeline.translate import translate
from dragoman.pipeline.validate import batch_validate, validate
from dragoman.profiles import Profiles
from dragoman.server.status import status_of
from dragoman.v1 import diagnostics_pb2 as pb
from dragoman.v1 import service_pb2 as api

SERVICE = api.DESCRIPTOR.services_by_name["TranslationService"].full_name

_Call = TypeVar("_Call", bound=Message)
_RpcContext: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"

_log = structlog.get_logger()


def handlers(profiles: Profiles) -> grpc.GenericRpcHandler:
    """Messages are parsed here rather than by gRPC, which would answer a bad one with UNKNOWN."""
    unary: dict[str, tuple[type[Message], Callable[[Any, Profiles], Message]]] = {
        "Translate": (api.TranslateRequest, translate),
        "Retry": (api.RetryRequest, retry),
        "Validate": (api.ValidateRequest, validate),
        "BatchValidate": (api.BatchValidateRequest, batch_validate),
        "LowerSchema": (api.LowerSchemaRequest, lower_schema),
        "ListProfiles": (api.ListProfilesRequest, _list_profiles),
    }
    methods = {name: _unary(name, kind, answer, profiles) for name, (kind, answer) in unary.items()}
    methods["TranslateStream"] = grpc.stream_stream_rpc_method_handler(_translate_stream)
    return grpc.method_handlers_generic_handler(SERVICE, methods)


async def _translate_stream(messages: AsyncIterator[bytes], context: _RpcContext) -> AsyncIterator[bytes]:
    async with _reported("TranslateStream", context):
        translator = None
        async for data in messages:
            message = _parsed(api.TranslateStreamRequest, data)
            if translator is None:
                translator = StreamTranslator(reply_context(message.context, message.source, message.target))
            yield drive(
                translator.feed(message.text if message.HasField("text") else message.chunk)
            ).SerializeToString()
        if translator is None:
            raise failure(pb.CODE_BAD_CALL, "", "the stream ended before its first message")
        yield drive(translator.finish()).SerializeToString()


def _list_profiles(_: api.ListProfilesRequest, profiles: Profiles) -> api.ListProfilesResponse:
    return api.ListProfilesResponse(profiles=profiles.describe())


def _unary(
    name: str, kind: type[_Call], answer: Callable[[_Call, Profiles], Message], profiles: Profiles
) -> "grpc.RpcMethodHandler[bytes, bytes]":
    def work(data: bytes) -> bytes:
        return answer(_parsed(kind, data), profiles).SerializeToString()

    async def handle(data: bytes, context: _RpcContext) -> bytes:
        async with _reported(name, context):
            # Off the loop, so that a large payload does not hold up health checks and streams.
            return await asyncio.to_thread(work, data)

    return grpc.unary_unary_rpc_method_handler(handle)


def _parsed(kind: type[_Call], data: bytes) -> _Call:
    try:
        return kind.FromString(data)
    except DecodeError:
        raise failure(pb.CODE_BAD_CALL, "", f"the message is no valid {kind.DESCRIPTOR.name}") from None


@asynccontextmanager
async def _reported(name: str, context: _RpcContext) -> AsyncIterator[None]:
    """Logs one line for the call, and ends it with a Failure if it raised."""
    started = time.perf_counter()
    error = None
    try:
        yield
    except DragomanError as raised:
        error = raised
    except Exception as raised:
        # An exception's message may quote a payload, so only its type and frames are logged.
        frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(raised.__traceback__)]
        _log.error("internal error", rpc=name, exception=type(raised).__name__, frames=frames[-20:])
        error = failure(pb.CODE_INTERNAL, "", "an internal error; the server's log says where")
    milliseconds = round((time.perf_counter() - started) * 1000, 2)
    if error is None:
        _log.info("call", rpc=name, status="OK", ms=milliseconds)
        return
    status = status_of(error)
    _log.info("call", rpc=name, status=status.code.name, code=pb.Code.Name(error.code), ms=milliseconds)
    await context.abort(status.code, status.details, tuple(status.trailing_metadata))
