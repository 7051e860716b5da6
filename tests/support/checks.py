"""Short ways to call the product and to read its diagnostics."""

import json

import dragoman
from dragoman.v1.diagnostics_pb2 import SEVERITY_LOSS, Code
from support.providers import MODELS


def translated(body, source, target, **options):
    options.setdefault("model", MODELS[target])
    return dragoman.translate(json.dumps(body), source=source, target=target, **options)


def codes(diagnostics):
    return [(Code.Name(item.code).removeprefix("CODE_"), item.path) for item in diagnostics]


def names(diagnostics):
    return [name for name, _ in codes(diagnostics)]


def losses(diagnostics):
    return codes(item for item in diagnostics if item.severity == SEVERITY_LOSS)


def sse_events(data):
    lines = (line.removeprefix(b"data:").strip() for line in data.split(b"\n") if line.startswith(b"data:"))
    return [json.loads(line) for line in lines if line != b"[DONE]"]


def run_stream(chunks, **options):
    """The client's bytes, every diagnostic, and the last answer."""
    answers = list(dragoman.translate_stream(chunks, **options))
    found = [item for answer in answers for item in answer.diagnostics]
    return b"".join(answer.chunk for answer in answers), found, answers[-1]
