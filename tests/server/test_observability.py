"""One log line for each call, metrics, and no content in either."""

import json
import os
import pty
import subprocess

import pytest

from dragoman.v1 import service_pb2 as api
from support.calls import (
    CHAT_END,
    PERSON,
    OpenStream,
    chat_event,
    metric,
    output,
    refusal,
    reply,
    request,
    scrape,
    serving,
    stream_of,
)
from support.servers import DRAGOMAN, eventually

SECRET = "swordfish"
TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture(scope="module")
def used():
    """A server after seven calls that are full of a secret, and one stream that was cancelled."""
    schema = PERSON | {"description": SECRET}
    with serving() as (server, stub):
        metadata = [("x-request-id", "req-1"), ("traceparent", f"00-{TRACE}-{SPAN}-01")]
        context = stub.Translate(request(SECRET, schema, **{SECRET: 1}), metadata=metadata).context
        stub.Translate(reply(context, content=json.dumps({"name": SECRET, "note": None})))
        list(stub.TranslateStream(stream_of(chat_event(SECRET), CHAT_END, context=context)))
        stub.BatchValidate(
            api.BatchValidateRequest(requests=[output(f'{{"{SECRET}":1}}')] * 3, schema=json.dumps(schema))
        )
        no_ids = [("x-request-id", f"my {SECRET}"), ("traceparent", SECRET)]
        refusal(stub.Translate, request([{"type": "text", "text": [SECRET]}], model=SECRET), metadata=no_ids)
        refusal(stub.Translate, api.TranslateRequest(source=999, target=998, payload=SECRET))
        refusal(stub.LowerSchema, api.LowerSchemaRequest(schema="{}", profile=SECRET))
        OpenStream(stub).call.cancel()
        eventually(lambda: len(server.events("call")) == 8)
        yield server


def test_each_call_has_one_line(used):
    assert [(line["rpc"], line["status"], line.get("code")) for line in used.events("call")] == [
        ("Translate", "OK", None),
        ("Translate", "OK", None),
        ("TranslateStream", "OK", None),
        ("BatchValidate", "OK", None),
        ("Translate", "INVALID_ARGUMENT", "CODE_BAD_REQUEST"),
        ("Translate", "INVALID_ARGUMENT", "CODE_BAD_CALL"),
        ("LowerSchema", "INVALID_ARGUMENT", "CODE_BAD_PROFILE"),
        ("TranslateStream", "CANCELLED", None),
    ]
    assert len(used.log) == 1 + 8


def test_a_line_has_the_request_id_and_the_trace(used):
    line = used.events("call")[0]
    assert (line["request_id"], line["trace_id"], line["span_id"]) == ("req-1", TRACE, SPAN)
    assert (line["source"], line["target"]) == ("anthropic_messages", "openai_chat")


def test_no_content_reaches_the_log_or_a_label(used):
    assert SECRET not in "".join(used.log)
    assert SECRET not in scrape(used)
    assert '"999"' not in scrape(used)


@pytest.mark.parametrize(
    ("name", "labels", "expected"),
    [
        ("calls_total", {}, 8),
        ("calls_total", {"rpc": "Translate", "source": "openai_chat", "target": "anthropic_messages"}, 1),
        ("calls_total", {"source": "anthropic_messages", "status": "INVALID_ARGUMENT"}, 1),
        ("call_seconds_count", {"rpc": "TranslateStream", "source": "openai_chat"}, 2),
        ("diagnostics_total", {"code": "field_dropped"}, 1),
        ("diagnostics_total", {"code": "bad_profile"}, 1),
        ("guarantees_total", {"guarantee": "provider"}, 1),
        ("verdicts_total", {"verdict": "valid"}, 1),
        ("verdicts_total", {"verdict": "not_json"}, 1),
        ("verdicts_total", {"verdict": "invalid"}, 3),
    ],
)
def test_metrics_count_what_happened(used, name, labels, expected):
    assert metric(used, f"dragoman_{name}", **labels) == expected


def test_a_terminal_gets_plain_text():
    ours, theirs = pty.openpty()
    with subprocess.Popen([DRAGOMAN, "serve", "--listen=127.0.0.1:0"], stderr=theirs) as process:
        os.close(theirs)
        with os.fdopen(ours) as terminal:
            line = terminal.readline()
            process.terminate()
            process.wait()
    assert "listening" in line
    assert not line.startswith("{")
