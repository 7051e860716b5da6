"""Decides how each schema of a request reaches the provider."""

from enum import Enum
from typing import NamedTuple

from dragoman.diagnostics import diagnostic
from dragoman.profiles.schema_rules import SchemaRules
from dragoman.schema.prompt import prompt_block
from dragoman.v1 import diagnostics_pb2 as pb
from dragoman.v1.common_pb2 import ENFORCEMENT_REQUIRED, Enforcement


class Ask(NamedTuple):
    schema: str
    enforcement: Enforcement.ValueType
    tool: bool


class Channel(Enum):
    ENFORCED = "enforced"
    ADVICE = "advice"
    PROMPT = "prompt"


class Settlement(NamedTuple):
    channel: Channel
    wire_schema: str
    prompt: str
    json_mode: bool
    plan: str
    checkable: bool
    report: pb.SchemaReport
    diagnostics: tuple[pb.Diagnostic, ...]


def settle(
    asks: tuple[Ask, ...],
    rules: SchemaRules,
    *,
    source_rules: SchemaRules | None = None,
    keep_shape: bool = False,
    keep_advisory: bool = False,
) -> tuple[Settlement, ...]:
    return tuple(_as_advice(ask, rules) for ask in asks)


def _as_advice(ask: Ask, rules: SchemaRules) -> Settlement:
    report = pb.SchemaReport(requested=ask.enforcement, guarantee=pb.GUARANTEE_POST_HOC)
    lost = diagnostic(pb.CODE_ENFORCEMENT_LOST, "", "only the check of the reply enforces this schema")
    found = (lost,) if ask.enforcement == ENFORCEMENT_REQUIRED else ()
    if ask.tool or rules.output_advice:
        return Settlement(Channel.ADVICE, ask.schema, "", False, "", True, report, found)
    return Settlement(Channel.PROMPT, "", prompt_block(ask.schema), rules.json_mode, "", True, report, found)
