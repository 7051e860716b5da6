"""From a model's text to a verdict."""

from dragoman.context import Contract
from dragoman.diagnostics import child, diagnostic
from dragoman.jsontext import JsonError, dump, parse
from dragoman.schema.compiled import compile_schema
from dragoman.v1 import diagnostics_pb2 as pb
from dragoman.v1 import service_pb2 as api
from dragoman.v1.ir_pb2 import STOP_REASON_UNSPECIFIED, StopReason


def check_output(
    text: str,
    contract: Contract,
    *,
    exact: bool = False,
    ignore_formats: bool = False,
    unknown_fields: api.UnknownFields.ValueType = api.UNKNOWN_FIELDS_UNSPECIFIED,
    stop_reason: StopReason.ValueType = STOP_REASON_UNSPECIFIED,
    tool: bool = False,
) -> api.ValidateResponse:
    schema = compile_schema(contract.schema or "true", not ignore_formats)
    if tool and not text.strip():
        text = "{}"
    try:
        value = parse(text)
    except JsonError as error:
        cause = diagnostic(pb.CODE_NOT_JSON, "", str(error))
        return api.ValidateResponse(verdict=api.VERDICT_NOT_JSON, diagnostics=[cause])
    faults: list[pb.Diagnostic] = []
    if contract.plan:
        from dragoman.schema.plan import load_plan

        restored = load_plan(contract.plan).restore(value)
        value, faults, text = restored.value, list(restored.faults), dump(restored.value)
    if not schema.validator.is_valid(value):
        error = next(schema.validator.iter_errors(value))
        path = "".join(child("", step) for step in error.instance_path)
        faults.append(diagnostic(pb.CODE_SCHEMA_VIOLATED, path, "breaks the schema"))
    verdict = api.VERDICT_INVALID if faults else api.VERDICT_VALID
    return api.ValidateResponse(verdict=verdict, payload=text, diagnostics=faults)
