"""A value's way to the wire shape and back, as data that travels inside a context."""

from typing import NamedTuple

from dragoman.diagnostics import failure
from dragoman.jsontext import Json
from dragoman.v1 import diagnostics_pb2 as pb


class Restored(NamedTuple):
    value: Json
    faults: list[pb.Diagnostic]


class Plan:
    def to_wire(self, value: Json) -> Json:
        return value

    def restore(self, wire: Json) -> Restored:
        return Restored(wire, [])

    def wire_path(self, wire: Json, path: str) -> str:
        return path


def load_plan(text: str) -> Plan:
    raise failure(pb.CODE_BAD_CONTEXT, "", "the context's plan is damaged, or from a later release")
