"""The JSON is found among whatever a model writes around it, and a fragment never is."""

import json

import pytest

from dragoman.context import Contract
from dragoman.v1 import diagnostics_pb2 as pb
from dragoman.v1 import service_pb2 as api
from dragoman.validation import check_output

SHED = Contract(
    '{"type":"object","properties":{"shed":{"type":"string"},"parts":{"type":"array"}},'
    '"required":["shed"],"additionalProperties":false}'
)
NORTH, SOUTH = '{"shed": "north"}', '{"shed": "south"}'


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{NORTH}\n```",
        f"```json {NORTH}```",
        f"```\r\n{NORTH}\r\n```\r\nAnything else?",
        f"```json\n{NORTH}",
        f"\ufeff{NORTH}",
        f"<answer>{NORTH}</answer>",
        f"It is {NORTH}, I think.",
        f"The slip is marked [urgent] and cites note [2], so my answer is:\n{NORTH}",
        f"{NORTH}\nSee [1], [2, 3] and [the guide](guide.md), or {{this}}. [",
        f'Open with "{{" and mind the gap :-[ so:\n{NORTH}',
        f"<think>First guess {SOUTH}, but that one is full.</think>\n{NORTH}",
        f'<THINKING>maybe {{"shed": "so</THINKING>{NORTH}',
        f"[THINK]{SOUTH}[/THINK]{NORTH}",
        f"<seed:think>{SOUTH}\n</seed:think>It is {NORTH}, then.",
        f"\u25c1think\u25b7{SOUTH}\n\u25c1/think\u25b7It is {NORTH}, then.",
        f"<|channel|>analysis<|message|>{SOUTH}\n<|end|><|channel|>final<|message|>{NORTH}<|return|>",
        f"<|channel>thought\n{SOUTH}\n<channel|>{NORTH}<turn|>",
        f"Perhaps\n{SOUTH}\nNo.</think>\n{NORTH}",
        f'Perhaps {{"shed": [\n</think>\n{NORTH}',
        f"{NORTH}\n<think>or {SOUTH}</think>",
        f"I use no <think> tags: {NORTH}",
        f"{SOUTH}\nNo, that one is full:\n{NORTH}",
        f"```json\n{NORTH}\n```\nAnother time {SOUTH} would do.",
        f'```json\n{{"type": "object", "required": ["shed"]}}\n```\nSo {NORTH} it is.',
        f'{{"plan": "look north"}}\n{NORTH}',
        f'{NORTH}\nThe form was {{"shed": <name>}}',
        f"{NORTH}{NORTH}",
        f"{NORTH}}}",
        "Sources: " + "note [1], " * 200 + NORTH + " and [2]" * 200,
    ],
)
def test_the_answer_is_found_and_keeps_its_bytes(text: str) -> None:
    result = check_output(text, SHED)
    assert (result.verdict, result.payload) == (api.VERDICT_VALID, NORTH)
    assert [item.code for item in result.diagnostics] == [pb.CODE_JSON_EXTRACTED]
    assert check_output(text, SHED, exact=True).verdict == api.VERDICT_NOT_JSON


@pytest.mark.parametrize(
    "inside", ["Run:\n```sh\nmake crates\n```\nThen wait.", "</think>", "<think>", '}{"']
)
def test_marks_inside_a_string_are_text(inside: str) -> None:
    answer = json.dumps({"shed": inside})
    assert check_output(f"```json\n{answer}\n```", SHED).payload == answer
    assert check_output(f"See [1] and {{}}:\n{answer}", SHED).payload == answer


@pytest.mark.parametrize(
    "text",
    [
        f'{{"shed": "crane", "parts": [{NORTH}, {SOUTH}',
        f'```json\n{{"shed": "crane", "parts": [\n{NORTH}\n',
        f"[{NORTH}, ",
        f'An example:\n{SOUTH}\nThe answer:\n{{"shed": "no',
        f"<think>It could be\n{NORTH}\n",
        '"half a sentence [1]',
    ],
)
def test_a_cut_output_yields_no_value(text: str) -> None:
    result = check_output(text, SHED)
    assert (result.verdict, result.payload) == (api.VERDICT_TRUNCATED, "")


@pytest.mark.parametrize(
    "text",
    [
        f'{{"size": NaN, "parts": [{NORTH}]}}',
        f"[NaN, {NORTH}]",
        f"{{'parts': [{NORTH}]}}",
        f"{{parts: {NORTH}}}",
        f'{{\n// a note\n"parts": {NORTH}\n}}',
        f'{{"parts" {NORTH}}}',
        f'{{"shed": "two\nlines", "parts": [{NORTH}]}}',
        f'{{"shed": "5" x }} wide", "parts": [\n{NORTH}\n]}}',
        f'```json\n{{"parts": [{NORTH},\n```',
        f'"shed": "crane", "parts": [{NORTH}]}}',
        f'{NORTH}, "parts": []}}',
        f"{NORTH}\n{SOUTH}",
        f"{NORTH},{SOUTH}",
        f'Like {SOUTH} but:\n{{"shed": north}}',
        "I cannot say; see [1].",
        "[,]",
        "",
    ],
)
def test_a_broken_output_yields_no_value(text: str) -> None:
    result = check_output(text, SHED)
    assert (result.verdict, result.payload) == (api.VERDICT_NOT_JSON, "")


def test_an_example_in_a_sentence_does_not_replace_a_wrong_answer() -> None:
    result = check_output(f'Something like {NORTH} is wanted.\n```json\n{{"shed": 7}}\n```', SHED)
    assert (result.verdict, result.payload) == (api.VERDICT_INVALID, '{"shed": 7}')


def test_values_that_were_passed_over_are_counted() -> None:
    (note,) = check_output(f"{SOUTH}\nor rather\n{NORTH}", SHED).diagnostics
    assert "passing over 1 more" in note.message


@pytest.mark.parametrize(
    ("schema", "text", "payload"),
    [
        ('{"type":"integer"}', "```json\n42\n```", "42"),
        ('{"type":"integer"}', "<think>41?</think>42", "42"),
        ('{"type":"string"}', 'Here:\n"see [1, 2]"\n', '"see [1, 2]"'),
        ('{"type":"array"}', "As in [2], the primes are\n[3, 5]\nand see [4]", "[3, 5]"),
        ('{"type":"array"}', "The primes are [3, 5].", "[3, 5]"),
        ("", 'By [1], it is {"a": 1}. See [2]', '{"a": 1}'),
    ],
)
def test_roots_of_every_kind_are_found(schema: str, text: str, payload: str) -> None:
    result = check_output(text, Contract(schema))
    assert (result.verdict, result.payload) == (api.VERDICT_VALID, payload)


def test_a_number_in_a_sentence_is_no_answer() -> None:
    assert check_output("Maybe 3 or 4", Contract('{"type":"integer"}')).verdict == api.VERDICT_NOT_JSON


@pytest.mark.parametrize(
    ("answer", "verdict"), [('{"a":1}', api.VERDICT_VALID), ('{"a":"x"}', api.VERDICT_INVALID)]
)
def test_an_object_about_something_else_does_not_replace_the_answer(answer: str, verdict: int) -> None:
    lax = Contract('{"type":"object","properties":{"a":{"type":"integer"}}}')
    result = check_output(f'{answer}\nThe log said:\n{{"b":2}}', lax)
    assert (result.verdict, result.payload) == (verdict, answer)
