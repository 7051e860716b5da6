"""Enforcement is recorded in the IR, and is never lost or gained in silence."""

import json

import pytest

import dragoman
from dragoman import DragomanError, Policy
from dragoman.v1.common_pb2 import ENFORCEMENT_ADVISORY, ENFORCEMENT_PREFERRED, ENFORCEMENT_REQUIRED
from dragoman.v1.diagnostics_pb2 import (
    CODE_BAD_SCHEMA,
    CODE_POLICY_REJECTED,
    GUARANTEE_POST_HOC,
    GUARANTEE_PROVIDER,
    GUARANTEE_SHARED,
    SEVERITY_ENFORCEMENT,
)
from support.checks import codes, losses, names, translated
from support.providers import ANTHROPIC, BEDROCK, CHAT, FORMATS, GEMINI, PAIRS, RESPONSES
from support.requests import BOUNDED, FITS, OPTIONAL, request


def decoded(body, wire):
    return dragoman.translate(json.dumps(body), source=wire, include_ir=True).ir.request


def enforcement(result):
    return names(item for item in result.diagnostics if item.severity == SEVERITY_ENFORCEMENT)


@pytest.mark.parametrize("wire", FORMATS)
def test_the_ir_records_what_each_format_asks(wire):
    strict = decoded(request(wire, output=FITS, tool=FITS), wire)
    assert (strict.output.enforcement, strict.tools[0].enforcement) == (ENFORCEMENT_REQUIRED,) * 2
    unsaid = decoded(request(wire, output=FITS, tool=FITS, strict=None), wire)
    assert unsaid.output.enforcement == (
        ENFORCEMENT_ADVISORY if wire in (CHAT, RESPONSES) else ENFORCEMENT_REQUIRED
    )
    assert unsaid.tools[0].enforcement == (
        ENFORCEMENT_PREFERRED if wire == RESPONSES else ENFORCEMENT_ADVISORY
    )


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_what_fits_stays_enforced_and_unchanged(source, target):
    result = translated(request(source, output=FITS, tool=FITS), source, target)
    sent = decoded(json.loads(result.payload), target)
    assert [(json.loads(one.schema), one.enforcement) for one in (sent.output, sent.tools[0])] == [
        (FITS, ENFORCEMENT_REQUIRED)
    ] * 2
    assert [report.guarantee for report in result.schemas] == [GUARANTEE_PROVIDER] * 2
    assert (enforcement(result), losses(result.diagnostics)) == ([], [])


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_an_advisory_tool_stays_advice(source, target):
    result = translated(request(source, tool=OPTIONAL, strict=False), source, target)
    (tool,) = decoded(json.loads(result.payload), target).tools
    assert (json.loads(tool.schema), tool.enforcement) == (OPTIONAL, ENFORCEMENT_ADVISORY)
    assert (enforcement(result), list(result.schemas)) == ([], [])


def test_an_optional_property_goes_out_strict():
    result = translated(request(ANTHROPIC, output=OPTIONAL), ANTHROPIC, CHAT)
    sent = json.loads(result.payload)["response_format"]["json_schema"]
    assert sent["strict"] is True
    assert sent["schema"]["required"] == ["shed", "note"]
    assert (names(result.diagnostics), result.schemas[0].guarantee) == (
        ["SCHEMA_REWRITTEN"],
        GUARANTEE_PROVIDER,
    )


@pytest.mark.parametrize(
    ("schema", "strict", "reported"), [(FITS, True, []), (OPTIONAL, None, ["ENFORCEMENT_LOST"])]
)
def test_keep_shape_derives_strict_from_the_schema_and_reject_loss_lets_that_pass(schema, strict, reported):
    policy = Policy(keep_shape=True, reject_loss=True)
    result = translated(request(ANTHROPIC, output=schema), ANTHROPIC, CHAT, policy=policy)
    sent = json.loads(result.payload)["response_format"]["json_schema"]
    assert (sent["schema"], sent.get("strict"), enforcement(result)) == (schema, strict, reported)


@pytest.mark.parametrize("target", [ANTHROPIC, GEMINI, BEDROCK])
def test_advice_gains_enforcement_aloud_or_goes_in_the_prompt(target):
    body = request(CHAT, output=FITS, strict=False)
    assert enforcement(translated(body, CHAT, target)) == ["ENFORCEMENT_GAINED"]
    kept = translated(body, CHAT, target, policy=Policy(keep_advisory=True))
    sent = decoded(json.loads(kept.payload), target)
    assert (enforcement(kept), sent.output.schema, kept.schemas[0].guarantee) == ([], "", GUARANTEE_POST_HOC)
    assert "shed" in sent.instructions[0].parts[0].text


@pytest.mark.parametrize(
    ("schema", "sent_as"), [(FITS, ENFORCEMENT_REQUIRED), (OPTIONAL, ENFORCEMENT_ADVISORY)]
)
def test_a_preferred_tool_is_enforced_if_it_was_at_its_source(schema, sent_as):
    result = translated(request(RESPONSES, tool=schema, strict=None), RESPONSES, CHAT)
    assert (decoded(json.loads(result.payload), CHAT).tools[0].enforcement, enforcement(result)) == (
        sent_as,
        [],
    )


def test_one_strict_tool_makes_gemini_enforce_the_others():
    body = request(CHAT, tool=FITS)
    body["tools"] += request(CHAT, tool=OPTIONAL, name="move", strict=False)["tools"]
    result = translated(body, CHAT, GEMINI)
    assert json.loads(result.payload)["toolConfig"]["functionCallingConfig"] == {"mode": "VALIDATED"}
    assert ("ENFORCEMENT_GAINED", "/tools/1/function/parameters") in codes(result.diagnostics)


def test_the_policy_overrides_the_output_formats_enforcement():
    policy = Policy(enforcement=ENFORCEMENT_REQUIRED)
    result = translated(request(CHAT, output=OPTIONAL, strict=False), CHAT, CHAT, policy=policy)
    assert json.loads(result.payload)["response_format"]["json_schema"]["strict"] is True


def test_a_minimum_guarantee_rejects_with_every_reason():
    body = request(CHAT, output=BOUNDED)
    accepted = translated(body, CHAT, ANTHROPIC, policy=Policy(minimum_guarantee=GUARANTEE_SHARED))
    assert enforcement(accepted) == ["ENFORCEMENT_PARTIAL"]
    with pytest.raises(DragomanError) as raised:
        translated(
            body | {"seed": 1},
            CHAT,
            ANTHROPIC,
            policy=Policy(minimum_guarantee=GUARANTEE_PROVIDER, reject_loss=True),
        )
    assert raised.value.code == CODE_POLICY_REJECTED
    assert names(raised.value.diagnostics) == [
        "POLICY_REJECTED",
        "ENFORCEMENT_PARTIAL",
        "CONSTRAINT_DEFERRED",
        "SETTING_DROPPED",
    ]
    assert (raised.value.http.status, json.loads(raised.value.payload)["error"]["type"]) == (
        400,
        "invalid_request_error",
    )


def test_a_renamed_tool_is_a_loss_under_keep_shape():
    body = request(CHAT, tool=FITS, name="depot.find")
    assert losses(translated(body, CHAT, ANTHROPIC).diagnostics) == []
    kept = translated(body, CHAT, ANTHROPIC, policy=Policy(keep_shape=True))
    assert losses(kept.diagnostics) == [("NAME_NOT_RESTORED", "/tools/0")]


def test_a_model_without_structured_output_loses_enforcement_aloud():
    result = translated(request(CHAT, output=FITS), CHAT, ANTHROPIC, model="claude-3-5-haiku-latest")
    assert (enforcement(result), result.schemas[0].guarantee) == (["ENFORCEMENT_LOST"], GUARANTEE_POST_HOC)
    assert "output_config" not in json.loads(result.payload)


def test_a_malformed_schema_passes_only_as_advice():
    bad = {"type": "object", "properties": {"shed": {"type": "text"}}}
    assert (
        names(translated(request(CHAT, tool=bad, strict=False), CHAT, RESPONSES).diagnostics)[0]
        == "SCHEMA_UNCHECKED"
    )
    with pytest.raises(DragomanError) as raised:
        translated(request(CHAT, output=FITS, tool=bad), CHAT, RESPONSES)
    assert raised.value.code == CODE_BAD_SCHEMA
    assert raised.value.diagnostics[0].path == "/tools/0/function/parameters/properties/shed/type"


def test_earlier_calls_and_answers_are_put_in_the_wire_shape():
    call = {"type": "tool_use", "id": "c1", "name": "find_crate", "input": {"shed": "north"}}
    body = request(ANTHROPIC, output=OPTIONAL, tool=OPTIONAL)
    body["messages"] += [
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "ok"}]},
        {"role": "assistant", "content": '{"shed": "south"}'},
        {"role": "user", "content": "Sure?"},
    ]
    messages = json.loads(translated(body, ANTHROPIC, CHAT).payload)["messages"]
    assert messages[1]["tool_calls"][0]["function"]["arguments"] == '{"shed":"north","note":null}'
    assert messages[3]["content"] == '{"shed":"south","note":null}'
