"""The files that every test of the command line finds in its working directory."""

import json

SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "stars": {"type": "integer", "maximum": 5},
        "tags": {"type": "array", "items": {"type": "string"}, "uniqueItems": True},
    },
    "required": ["city", "stars"],
    "additionalProperties": False,
}
PLAIN_REQUEST = {
    "model": "claude-sonnet-4-5",
    "max_tokens": 100,
    "messages": [{"role": "user", "content": "Rate Zürich."}],
}
REQUEST = PLAIN_REQUEST | {"top_k": 5, "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}
GOOD = '{"city":"Zürich","stars":4}'
BAD = '{"city":"Oslo","stars":9}'
ON_WIRE = '{"city":"Zürich","stars":4,"tags":null}'

TO_CHAT = "translate --from anthropic_messages --to openai_chat --model gpt-4.1"
STREAM_TO = "translate --kind stream --from openai_chat --to"


def chat_response(text):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    usage = {"prompt_tokens": 20, "completion_tokens": 9}
    return json.dumps({"id": "chatcmpl-1", "model": "gpt-4.1", "choices": [choice], "usage": usage})


def chat_event(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return f"data: {json.dumps({'id': 'chatcmpl-1', 'model': 'gpt-4.1', 'choices': [choice]})}\n\n"


STREAM_END = chat_event({}, "stop") + "data: [DONE]\n\n"

FILES = {
    "schema.json": json.dumps(SCHEMA, indent=2),
    "request.json": json.dumps(REQUEST, indent=2, ensure_ascii=False),
    "response.json": chat_response(ON_WIRE),
    "response.sse": chat_event({"content": ON_WIRE}) + STREAM_END,
    "output.txt": f"Here you are:\n```json\n{GOOD}\n```\n",
    "outputs.jsonl": f'{GOOD}\n{BAD}\n\nsorry\n{{"city":"Rome","stars":3,}}\n{{"city":"Ro\n',
}
