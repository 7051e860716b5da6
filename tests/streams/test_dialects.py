"""Streams as servers and proxies really write them, rather than as their format's owner does."""

import json

import pytest

import dragoman
from dragoman.v1 import ir_pb2 as ir
from support import providers
from support.checks import names, run_stream, sse_events
from support.providers import ANTHROPIC, BEDROCK, CHAT, GEMINI, RESPONSES, Reply, chat_chunk, gemini_chunk
from support.reading import response_in, said


def fragment(index, call_id, name, arguments):
    return chat_chunk(
        {"tool_calls": [{"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}]}
    )


def run(provider, events, client=None):
    client = client or (CHAT if provider != CHAT else ANTHROPIC)
    data, found, last = run_stream([providers.framed(provider, events)], source=provider, target=client)
    parts = [] if last.failed else said(client, data)
    return (
        [
            part.text or f"{part.call.name}{part.call.arguments}"
            for part in parts
            if not part.HasField("reasoning")
        ],
        found,
        last,
    )


X, Y = '{"x":1}', '{"y":2}'


@pytest.mark.parametrize(
    ("fragments", "calls"),
    [
        ([(0, "a", "f", ""), (0, None, None, X), (0, "a", "f", X)], ["f" + X]),
        ([(0, "a", "f", "{}"), (0, "a", "f", X)], ["f" + X]),
        ([(0, "a", "f", "{}"), (0, None, None, X)], ["f" + X]),
        ([(0, "a", "f", "null")], ["f{}"]),
        ([(0, "a", "get_", ""), (0, None, "weather", ""), (0, None, None, X)], ["get_weather" + X]),
        ([(0, "a", "f", '{"x"'), (0, "a", "f", ":1}")], ["f" + X]),
        ([(0, "a", "f", '{"x":'), (0, "b", "f", "1}")], ["f" + X]),
        ([(0, "a", "f", ""), (None, None, None, X)], ["f" + X]),
        ([(0, "a", "f", ""), (0, "b", "g", ""), (0, "a", None, X), (0, "b", None, Y)], ["f" + X, "g" + Y]),
        ([(0, None, "f", ""), (0, None, "g", "")], ["f{}", "g{}"]),
        ([(0, None, "f", X), (0, None, "f", X)], ["f" + X, "f" + X]),
        ([(0, "a", "f", X), (0, "a", "f", Y)], ["f" + X, "f" + Y]),
        ([(0, "a", "f", X), (1, "a", "f", X)], ["f" + X, "f" + X]),
        ([(0, "", "", "")], []),
    ],
)
def test_fragments_of_chat_calls_are_put_together_as_they_were_meant(fragments, calls):
    got, _, last = run(CHAT, [*(fragment(*fields) for fields in fragments), chat_chunk({}, "tool_calls")])
    assert (got, last.failed) == (calls, False)


@pytest.mark.parametrize("client", [ANTHROPIC, BEDROCK])
@pytest.mark.parametrize(("finish", "failed"), [("tool_calls", True), ("length", False)])
def test_arguments_that_break_off_are_not_passed_off_as_a_call(client, finish, failed):
    data = providers.framed(CHAT, [fragment(0, "a", "f", '{"x":"ab'), chat_chunk({}, finish)])
    assert run_stream([data], source=CHAT, target=client)[2].failed == failed


@pytest.mark.parametrize(
    "ending",
    [
        {"choices": [{"delta": {}, "finish_reason": "stop", "error": {"message": "Boom."}}]},
        {"object": "error", "message": "Boom.", "code": 500},
        chat_chunk({}, "insufficient_system_resource"),
    ],
)
def test_every_way_to_report_a_failure_fails_the_stream(ending):
    _, found, last = run(CHAT, [chat_chunk({"content": "Hi"}), ending, "[DONE]"])
    assert (names(found), last.failed) == (["PROVIDER_ERROR"], True)


def test_a_stop_that_leaves_blocks_open_and_gives_no_reason_was_cut():
    listed = providers.events(ANTHROPIC, Reply("", [("a", "f", {"x": 1})]))
    assert run(ANTHROPIC, [*listed[:4], listed[-1]])[2].failed


def test_a_chat_stream_without_a_stop_reason_ends_aloud():
    got, found, _ = run(CHAT, [chat_chunk({"content": "Hi."}), "[DONE]"])
    assert (got, names(found)) == (["Hi."], ["STOP_REASON_CHANGED"])


CALL = {"type": "function_call", "call_id": "a", "name": "f", "arguments": ""}
MESSAGE = {"type": "message", "content": [{"type": "output_text", "text": "Hi."}]}


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def completed(*output):
    return event("completed", response={"output": list(output)})


@pytest.mark.parametrize(
    ("provider", "events", "content"),
    [
        (
            RESPONSES,
            [
                event("output_item.added", item=CALL),
                event("function_call_arguments.done", arguments=X),
                completed(),
            ],
            ["f" + X],
        ),
        (RESPONSES, [event("output_text.done", text="Hi."), completed()], ["Hi."]),
        (
            RESPONSES,
            [
                event("output_item.done", item=MESSAGE),
                event("output_item.done", item=CALL),
                completed(MESSAGE, CALL),
            ],
            ["Hi.", "f{}"],
        ),
        (
            RESPONSES,
            [
                event("output_text.delta", delta="Hi."),
                completed({"type": "reasoning", "id": "rs_1"}, MESSAGE),
            ],
            ["Hi."],
        ),
        (RESPONSES, [completed(MESSAGE)], ["Hi."]),
        (
            CHAT,
            [
                chat_chunk({"content": "Hi."}),
                {"choices": [{"message": {"content": "Hi."}, "finish_reason": "stop"}]},
            ],
            ["Hi."],
        ),
        (GEMINI, [gemini_chunk([{"text": "Hi."}], finishReason="STOP"), "[DONE]"], ["Hi."]),
    ],
)
def test_content_is_neither_lost_nor_doubled(provider, events, content):
    assert run(provider, events)[0] == content


@pytest.mark.parametrize("deltas", [True, False])
def test_a_calls_opening_input_counts_once(deltas):
    listed = providers.events(ANTHROPIC, Reply("", [("a", "f", {"x": 1})]))
    listed[2]["content_block"]["input"] = {"x": 1}
    assert run(ANTHROPIC, [one for one in listed if deltas or one["type"] != "content_block_delta"])[0] == [
        "f" + X
    ]


def test_zeros_do_not_replace_a_count():
    listed = providers.events(ANTHROPIC, Reply("Hi."))
    listed[-2]["usage"] |= {"input_tokens": 0, "cache_read_input_tokens": 0}
    zeros = {"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0}}
    in_choice = {"choices": [{"finish_reason": "stop", "usage": providers.USAGE[CHAT]}]}
    for provider, events in ((ANTHROPIC, listed), (CHAT, [in_choice, zeros])):
        assert run(provider, events)[2].usage == ir.Usage(
            input_tokens=100, output_tokens=30, cache_read_tokens=60
        )


@pytest.mark.parametrize(("total", "output"), [(60, 50), (40, 30)])
def test_geminis_total_says_whether_thoughts_are_counted_apart(total, output):
    usage = {
        "promptTokenCount": 10,
        "candidatesTokenCount": 30,
        "thoughtsTokenCount": 20,
        "totalTokenCount": total,
    }
    assert (
        run(GEMINI, [gemini_chunk([], finishReason="STOP") | {"usageMetadata": usage}])[2].usage.output_tokens
        == output
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("provider", [ANTHROPIC, BEDROCK])
def test_a_reply_with_a_call_stops_for_the_call(provider, stream):
    reply = Reply("", [("a", "f", {})], stop="end")
    if stream:
        payload = run_stream([providers.stream(provider, reply)], source=provider, target=CHAT)[0]
    else:
        payload = dragoman.translate(
            providers.response(provider, reply), source=provider, target=CHAT, kind="response"
        ).payload
    assert '"finish_reason":"tool_calls"' in (payload.decode() if stream else payload)


def test_a_reply_without_an_answer_says_so():
    answer = dragoman.translate('{"choices": []}', source=CHAT, target=RESPONSES, kind="response")
    assert (json.loads(answer.payload)["status"], names(answer.diagnostics)) == (
        "incomplete",
        ["PROVIDER_ERROR"],
    )


def test_arguments_that_were_encoded_twice_are_decoded():
    body = {
        "choices": [
            {"message": {"tool_calls": [{"id": "a", "function": {"name": "f", "arguments": json.dumps(X)}}]}}
        ]
    }
    answer = dragoman.translate(json.dumps(body), source=CHAT, target=ANTHROPIC, kind="response")
    assert response_in(ANTHROPIC, answer.payload).choices[0].parts[0].call.arguments == X


def test_a_full_context_keeps_the_code_that_agents_act_on():
    error = {
        "type": "error",
        "error": {"type": "invalid_request_error", "message": "prompt is too long: 9 > 8"},
    }
    data, _, _ = run_stream([providers.frame(ANTHROPIC, error)], source=ANTHROPIC, target=RESPONSES)
    assert sse_events(data)[-1]["response"]["error"]["code"] == "context_length_exceeded"


def test_a_routers_error_keeps_its_providers_words():
    body = json.dumps(
        {"error": {"message": "Provider returned error", "code": 429, "metadata": {"raw": "Slow down."}}}
    )
    assert "Slow down." in dragoman.translate(body, source=CHAT, target=GEMINI, kind="error").payload
