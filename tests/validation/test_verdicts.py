"""Verdicts, stop reasons, and JSON that parsers treat differently."""

import pytest

from dragoman.context import Contract
from dragoman.v1 import diagnostics_pb2 as pb
from dragoman.v1 import ir_pb2 as ir
from dragoman.v1 import service_pb2 as api
from dragoman.validation import check_output

ANY = Contract()
COUNT = Contract('{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}')


@pytest.mark.parametrize(
    ("text", "stop", "verdict", "has_payload", "can_retry"),
    [
        ('{"n": 1}', "FINISHED", "VALID", True, False),
        ('{"n": "x"}', "FINISHED", "INVALID", True, True),
        ('{"n": 1', "UNSPECIFIED", "TRUNCATED", False, True),
        ('{"n": 1', "FINISHED", "NOT_JSON", False, True),
        ('{"n": 1', "STOP_SEQUENCE", "TRUNCATED", False, True),
        ('{"n": 1', "CONTEXT_FULL", "TRUNCATED", False, False),
        ('{"n": 1', "REFUSED", "REFUSED", False, False),
        ('{"n": 1}', "REFUSED", "REFUSED", True, False),
        ("I will not.", "REFUSED", "REFUSED", False, False),
        ("I will not.", "UNSPECIFIED", "NOT_JSON", False, True),
        ("Let me see", "OUTPUT_LIMIT", "TRUNCATED", False, True),
        ("Let me see", "PAUSED", "TRUNCATED", False, False),
        ("", "OUTPUT_LIMIT", "TRUNCATED", False, True),
        ('{"n": 1}\n\n\n', "OUTPUT_LIMIT", "VALID", True, False),
        ('Try {"n": 1} but then', "OUTPUT_LIMIT", "TRUNCATED", True, True),
        ("12", "OUTPUT_LIMIT", "TRUNCATED", True, True),
        ('{"n": 1}', "BAD_OUTPUT", "INVALID", True, True),
    ],
)
def test_the_stop_reason_counts(
    text: str, stop: str, verdict: str, has_payload: bool, can_retry: bool
) -> None:
    result = check_output(text, COUNT, stop_reason=ir.StopReason.Value(f"STOP_REASON_{stop}"))
    assert api.Verdict.Name(result.verdict) == f"VERDICT_{verdict}"
    assert (bool(result.payload), bool(result.retry_prompt)) == (has_payload, can_retry)
    assert any(item.severity == pb.SEVERITY_ERROR for item in result.diagnostics) == (verdict != "VALID")


def test_blank_arguments_are_an_empty_object() -> None:
    assert check_output(" ", ANY, tool=True, exact=True) == api.ValidateResponse(
        verdict=api.VERDICT_VALID, payload="{}"
    )
    assert "Call the tool again" in check_output("", COUNT, tool=True).retry_prompt


@pytest.mark.parametrize("text", ["", '{"n": 1}'])
def test_arguments_at_the_token_limit_are_not_trusted(text: str) -> None:
    result = check_output(text, ANY, tool=True, stop_reason=ir.STOP_REASON_OUTPUT_LIMIT)
    assert result.verdict == api.VERDICT_TRUNCATED


def test_unchanged_output_keeps_its_bytes() -> None:
    text = ' {"n" : 1.0e1, "s": "\\u00e9\\/\\u0022"}\n'
    assert check_output(text, COUNT) == api.ValidateResponse(verdict=api.VERDICT_VALID, payload=text)


def test_numbers_keep_their_digits_through_a_repair() -> None:
    numbers = "[1.10,123456789012345678901234567890,0.1000000000000000000001]"
    schema = Contract('{"properties":{"a":{"type":"string"}}}')
    assert check_output(f'{{"a":null,"b":{numbers}}}', schema).payload == f'{{"b":{numbers}}}'


@pytest.mark.parametrize(
    ("schema", "text", "verdict"),
    [
        ('{"multipleOf":0.01}', "19.99", api.VERDICT_VALID),
        ('{"maximum":0.1}', "0.1000000000000000000001", api.VERDICT_INVALID),
        ('{"maximum":9007199254740992}', "9007199254740993", api.VERDICT_INVALID),
        ('{"type":"number"}', "1e400", api.VERDICT_VALID),
        ('{"type":"number"}', "NaN", api.VERDICT_NOT_JSON),
        ("{}", "[-Infinity]", api.VERDICT_NOT_JSON),
    ],
)
def test_numbers_are_judged_exactly(schema: str, text: str, verdict: int) -> None:
    assert check_output(text, Contract(schema)).verdict == verdict


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("text", "path"),
    [
        ('{"n": "x", "n": 1}', "/n"),
        ('{"n": true, "\\u006e": 1}', "/n"),
        ('{"n": 1, "l": [{"a/b": 1, "a/b": 2}]}', "/l/0/a~1b"),
        ('{"n": 2, "n": 1, "s": "\\u0022\\u0022"}', "/n"),
    ],
)
def test_a_name_with_two_values_is_invalid(text: str, path: str, exact: bool) -> None:
    result = check_output(text, COUNT, exact=exact)
    assert (result.verdict, [item.path for item in result.diagnostics]) == (api.VERDICT_INVALID, [path])


def test_a_name_repeated_with_the_same_value_is_harmless() -> None:
    assert check_output('{"n": 1, "n": 1}', COUNT).verdict == api.VERDICT_VALID


@pytest.mark.parametrize("half", ["\\ud83d", "\ud83d"], ids=["escaped", "raw"])
def test_half_a_surrogate_pair_is_replaced_and_reported(half: str) -> None:
    result = check_output(f'{{"s": "a{half}"}}', ANY)
    assert (result.verdict, result.payload) == (api.VERDICT_VALID, '{"s": "a\ufffd"}')
    assert [(item.code, item.path) for item in result.diagnostics] == [(pb.CODE_CHARACTER_REPLACED, "/s")]
    assert check_output(f'{{"s": "a{half}"}}', ANY, exact=True).verdict == api.VERDICT_NOT_JSON


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    "text",
    ["[" * 129 + "]" * 129, "[" * 20_000 + "]" * 20_000, "9" * 5000, "[1e99999999999999999999]"],
    ids=["deep", "very deep", "long integer", "huge exponent"],
)
def test_output_past_a_limit_is_unchecked(text: str, exact: bool) -> None:
    result = check_output(text, ANY, exact=exact)
    assert (result.verdict, result.retry_prompt) == (api.VERDICT_UNCHECKED, "")
    assert [item.code for item in result.diagnostics] == [pb.CODE_LIMIT_EXCEEDED]


def test_brackets_in_strings_are_no_nesting() -> None:
    assert check_output('["\\\\", "\\"' + "[" * 500 + '"]', ANY).verdict == api.VERDICT_VALID


def test_a_pattern_that_gives_up_is_no_verdict() -> None:
    result = check_output(f'"{"a" * 40}b"', Contract('{"pattern":"^(?=a)(a+)+\\\\1$"}'), exact=True)
    assert result.verdict == api.VERDICT_UNCHECKED


def test_a_syntax_fault_is_located_for_the_model() -> None:
    result = check_output('{"n": 1\n "m": 2}', COUNT)
    assert result.diagnostics[0].message == "a comma or the closing bracket was expected (line 2, column 2)"
    assert result.diagnostics[0].message in result.retry_prompt


def test_nothing_can_mend_output_for_a_schema_that_allows_nothing() -> None:
    result = check_output("1", Contract("false"))
    assert (result.verdict, result.retry_prompt) == (api.VERDICT_INVALID, "")
