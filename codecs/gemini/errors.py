"""Google's error body."""

import math
import re

from dragoman.codecs.shared.errors import error_object, read_error, status_of
from dragoman.codecs.shared.reading import inverted
from dragoman.jsontext import Json, JsonObject
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1.common_pb2 import Http

_STATUSES = {
    "INVALID_ARGUMENT": ir.ERROR_KIND_INVALID_REQUEST,
    "FAILED_PRECONDITION": ir.ERROR_KIND_INVALID_REQUEST,
    "UNAUTHENTICATED": ir.ERROR_KIND_AUTHENTICATION,
    "PERMISSION_DENIED": ir.ERROR_KIND_PERMISSION,
    "NOT_FOUND": ir.ERROR_KIND_NOT_FOUND,
    "ABORTED": ir.ERROR_KIND_CONFLICT,
    "RESOURCE_EXHAUSTED": ir.ERROR_KIND_RATE_LIMIT,
    "INTERNAL": ir.ERROR_KIND_INTERNAL,
    "UNAVAILABLE": ir.ERROR_KIND_OVERLOADED,
    "DEADLINE_EXCEEDED": ir.ERROR_KIND_TIMEOUT,
}
_STATUS_WORDS = inverted(_STATUSES) | {
    ir.ERROR_KIND_BILLING: "FAILED_PRECONDITION",
    ir.ERROR_KIND_TOO_LARGE: "INVALID_ARGUMENT",
}
_DELAY = re.compile(r"([0-9]{1,6}(\.[0-9]+)?)s")


def decode(body: Json, http: Http) -> ir.ApiError:
    fields = error_object(body)
    error, details = read_error(fields, http.status, _STATUSES, "status"), fields.get("details")
    for detail in details if type(details) is list else ():
        if type(detail) is not dict:
            continue
        if delay := _DELAY.fullmatch(str(detail.get("retryDelay"))):
            error.retry_after_seconds = math.ceil(float(delay[1]))
        if detail.get("reason") == "API_KEY_INVALID":  # It comes as a bad request.
            error.kind = ir.ERROR_KIND_AUTHENTICATION
    return error


def encode(error: ir.ApiError) -> tuple[JsonObject, Http]:
    status = status_of(error)
    fields = {"code": status, "message": error.message, "status": _STATUS_WORDS.get(error.kind, "INTERNAL")}
    return {"error": fields}, Http(status=status)
