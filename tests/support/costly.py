"""Small schemas on which a validator or a lowering can spend hours, each with an output to check."""

import json
from typing import NamedTuple


class Costly(NamedTuple):
    schema: str
    text: str


def _ref(name):
    return {"$ref": f"#/$defs/{name}"}


def _costly(definitions, root, text):
    schema = {
        "type": "object",
        "properties": {"value": _ref(root)},
        "required": ["value"],
        "$defs": definitions,
    }
    return Costly(json.dumps(schema), f'{{"value":{text}}}')


def nested_recursive_unions(depth=60):
    """Each branch descends before it fails, so the work triples with each level of the output."""
    branches = [{"type": "array", "items": _ref("node"), "contains": {"const": n}} for n in range(3)]
    return _costly({"node": {"anyOf": branches}}, "node", "[" * depth + '"leaf"' + "]" * depth)


def doubling_references(depth=40):
    """Written out, the schema would have 2**depth leaves, and all of them apply to the output."""
    definitions = {
        f"d{n}": {"type": "array", "items": _ref(f"d{n + 1}"), "contains": _ref(f"d{n + 1}")}
        for n in range(depth)
    }
    return _costly(definitions | {f"d{depth}": {"type": "integer"}}, "d0", "[" * depth + "1" + "]" * depth)


def long_reference_chain(length=20_000):
    definitions = {f"d{n}": _ref(f"d{n + 1}") for n in range(length)}
    return _costly(definitions | {f"d{length}": {"type": "integer"}}, "d0", "1")


def slow_pattern(strings=10_000):
    """Each string takes the pattern to the engine's limit on backtracking."""
    words = {"type": "array", "contains": {"type": "string", "pattern": r"^(a|aa)+\1b$"}}
    return _costly({"words": words}, "words", json.dumps(["a" * 40] * strings))


COSTLY = {
    make.__name__: make
    for make in (nested_recursive_unions, doubling_references, long_reference_chain, slow_pattern)
}
