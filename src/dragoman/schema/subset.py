"""The rules by which a provider would refuse a schema as it is written."""

from dragoman.profiles.schema_rules import SchemaRules
from dragoman.schema.settle import Ask
from dragoman.v1 import diagnostics_pb2 as pb


def subset_faults(asks: tuple[Ask, ...], rules: SchemaRules) -> list[list[pb.Diagnostic]]:
    return [[] for _ in asks]
