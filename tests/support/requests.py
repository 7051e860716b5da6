"""Small requests in each format, with an output schema or a tool."""

import json

from support.providers import ANTHROPIC, BEDROCK, CHAT, GEMINI, MODELS, RESPONSES


def closed(properties, required=None):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


FITS = closed({"shed": {"type": "string"}})
OPTIONAL = closed({"shed": {"type": "string"}, "note": {"type": "string"}}, ["shed"])
BOUNDED = closed({"stars": {"type": "integer", "maximum": 5}})
MAP = closed({"stock": {"type": "object", "additionalProperties": {"type": "integer"}}})


def request(wire, *, output=None, tool=None, name="find_crate", strict=True, **fields):
    """`output` and `tool` are schemas. Formats that cannot make an output advisory ignore `strict` for it."""
    body = {"model": MODELS[wire]} if wire in (CHAT, ANTHROPIC, RESPONSES) else {}
    flag = {} if strict is None else {"strict": strict}
    if wire == CHAT:
        body["messages"] = [{"role": "user", "content": "Where?"}]
        extra = (
            {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "place", "schema": output} | flag,
                }
            },
            {"tools": [{"type": "function", "function": {"name": name, "parameters": tool} | flag}]},
        )
    elif wire == ANTHROPIC:
        body |= {"max_tokens": 100, "messages": [{"role": "user", "content": "Where?"}]}
        extra = (
            {"output_config": {"format": {"type": "json_schema", "schema": output}}},
            {"tools": [{"name": name, "input_schema": tool} | flag]},
        )
    elif wire == RESPONSES:
        body["input"] = "Where?"
        extra = (
            {"text": {"format": {"type": "json_schema", "name": "place", "schema": output} | flag}},
            {"tools": [{"type": "function", "name": name, "parameters": tool} | flag]},
        )
    elif wire == GEMINI:
        body["contents"] = [{"role": "user", "parts": [{"text": "Where?"}]}]
        mode = {"toolConfig": {"functionCallingConfig": {"mode": "VALIDATED" if strict else "AUTO"}}}
        extra = (
            {"generationConfig": {"responseMimeType": "application/json", "responseJsonSchema": output}},
            {"tools": [{"functionDeclarations": [{"name": name, "parametersJsonSchema": tool}]}]} | mode,
        )
    else:
        assert wire == BEDROCK
        body["messages"] = [{"role": "user", "content": [{"text": "Where?"}]}]
        structure = {"jsonSchema": {"schema": json.dumps(output)}}
        extra = (
            {"outputConfig": {"textFormat": {"type": "json_schema", "structure": structure}}},
            {"toolConfig": {"tools": [{"toolSpec": {"name": name, "inputSchema": {"json": tool}} | flag}]}},
        )
    return body | (extra[0] if output else {}) | (extra[1] if tool else {}) | fields
