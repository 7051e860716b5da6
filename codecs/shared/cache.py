"""Cache markers. Several formats use each spelling."""

import re

from dragoman.codecs.shared.reading import Malformed, take
from dragoman.jsontext import JsonObject
from dragoman.v1 import ir_pb2 as ir

_DURATION = re.compile(r"([0-9]{1,5})([smh])")
_SECONDS = {"h": 3600, "m": 60, "s": 1}


def read_marker(marker: ir.CacheMarker, holder: JsonObject, key: str, at: str) -> JsonObject:
    """Reads `holder[key]`, an object with an optional `ttl`, and returns what is left of it."""
    given = take(holder, key, dict, at)
    if given is None:
        return {}
    marker.SetInParent()
    given.pop("type", None)
    given.pop("mode", None)
    if (ttl := take(given, "ttl", str, f"{at}/{key}")) is not None:
        duration = _DURATION.fullmatch(ttl)
        if duration is None:
            raise Malformed(f"{at}/{key}/ttl", 'expected a duration such as "5m" or "1h"')
        marker.ttl_seconds = int(duration[1]) * _SECONDS[duration[2]]
    return given


def write_marker(marker: ir.CacheMarker, **fields: str) -> JsonObject:
    if seconds := marker.ttl_seconds:
        unit = next(unit for unit, length in _SECONDS.items() if seconds % length == 0)
        fields["ttl"] = f"{seconds // _SECONDS[unit]}{unit}"
    return fields
