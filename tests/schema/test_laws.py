"""The laws of lowering, over generated schemas and values. jsonschema is the second opinion."""

from collections.abc import Iterator
from random import Random
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from schema.helpers import lowered, rules

from dragoman.context import Contract
from dragoman.jsontext import dump, parse
from dragoman.schema.plan import load_plan
from dragoman.schema.prompt import prompt_block
from dragoman.schema.settle import Ask, Channel
from dragoman.schema.subset import subset_faults
from dragoman.v1.common_pb2 import ENFORCEMENT_REQUIRED
from dragoman.v1.service_pb2 import VERDICT_VALID
from dragoman.validation.check import check_output

PROFILES = ["openai", "anthropic", "gemini", "llama-cpp", "reference/openai-strict"]
# The names that lowering invents are here, so that they collide with the caller's.
NAMES = ["a", "b", "value", "key", "omitted", "other_properties", "option_1", "$ref", "x/1"]
SCALARS = [None, True, False, 0, 1, 7, -3, 2.5, "", "a", "A", "xyz", 'say "x"', "[]"]
LITERALS = [*SCALARS, [], [1], {"a": 1}]
SEEDS = st.integers(0, 2**32).map(Random)


def some(random: Random, options: list[Any], most: int) -> list[Any]:
    return random.sample(options, random.randint(1, most))


def any_schema(random: Random, lossless: bool, depth: int = 3) -> Any:
    """With `lossless`, nothing that lowering narrows: types are named and no key is just tolerated."""

    def inner() -> Any:
        return any_schema(random, lossless, depth - 1)

    def held() -> Any:
        return {"$ref": random.choice(["#", "#/$defs/shared"])} if random.random() < 0.15 else inner()

    def record() -> dict[str, Any]:
        names = some(random, NAMES, 3)
        others = random.choice([False, False, True, held()] + [None] * 3 * (not lossless))
        schema = {"type": "object", "properties": {name: held() for name in names}}
        schema["required"] = [name for name in names if random.random() < 0.5]
        return schema if others is None else schema | {"additionalProperties": others}

    leaves = [
        lambda: {
            "type": random.choice(["string", "integer", "number", "boolean", "null", "object", "array"])
        },
        lambda: {"type": some(random, ["string", "integer", "null", "boolean"], 3)},
        lambda: {
            "type": "string",
            **dict(some(random, [("minLength", 1), ("maxLength", 2), ("pattern", "^x")], 2)),
        },
        lambda: {"type": "integer", **dict(some(random, [("exclusiveMinimum", 0), ("maximum", 1)], 2))},
        lambda: {"enum": some(random, LITERALS, 3)},
        lambda: {"const": random.choice(LITERALS)},
        lambda: random.choice([{}, True, False]),
    ]
    containers = [
        record,
        record,
        record,
        lambda: {"type": "object", "additionalProperties": held()},
        lambda: {"type": "object", "patternProperties": {"^[ax]": held()}, "additionalProperties": inner()},
        lambda: {"type": "array", "items": held(), "minItems": random.choice([0, 0, 1, 2])},
        lambda: {"type": "array", "prefixItems": [held(), inner()], "items": random.choice([False, inner()])},
        lambda: {random.choice(["anyOf", "oneOf"]): [inner() for _ in range(random.randint(2, 3))]},
        lambda: {random.choice(["anyOf", "oneOf"]): [record(), record()]},
        lambda: {"allOf": [inner(), inner()]},
    ]
    narrowed = [
        lambda: {key: value for key, value in record().items() if key != "type"},
        lambda: record() | {"oneOf": [{"required": [name]} for name in some(random, NAMES, 2)]},
        lambda: record() | {"if": record(), "then": record()},
        lambda: record() | {"dependentRequired": {"a": ["b"]}},
        lambda: record() | random.choice([{"minProperties": 2}, {"maxProperties": 1}]),
        lambda: (
            record() | random.choice([{"unevaluatedProperties": False}, {"propertyNames": {"maxLength": 1}}])
        ),
        lambda: {"type": "array", "items": inner(), "uniqueItems": True, "maxItems": 2},
        lambda: {"not": inner()},
    ]
    if not depth or random.random() < 0.25:
        return random.choice(leaves)()
    return random.choice(containers if lossless else containers + narrowed)()


def any_document(random: Random, lossless: bool) -> Any:
    root = any_schema(random, lossless)
    return root | {"$defs": {"shared": any_schema(random, lossless, 2)}} if isinstance(root, dict) else root


def guess(random: Random, schema: Any, root: Any, depth: int = 6) -> Any:
    """A value that is likely to fit."""
    if not isinstance(schema, dict) or not depth or not schema.keys() - {"description"}:
        return random.choice(LITERALS)
    if "$ref" in schema:
        name = schema["$ref"].removeprefix("#/$defs/")
        return guess(random, root if name == "#" else root["$defs"][name], root, depth - 1)
    if "const" in schema or "enum" in schema:
        return random.choice(schema.get("enum") or [schema.get("const")])
    members = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    if members and "properties" not in schema:
        return guess(random, random.choice(members), root, depth)
    kind = schema.get("type", "object" if "properties" in schema else "string")
    kind = random.choice(kind) if isinstance(kind, list) else kind
    if kind == "array":
        items = [*schema.get("prefixItems", []), schema.get("items", {}), schema.get("items", {})]
        return [guess(random, item, root, depth - 1) for item in items[: random.randint(0, len(items))]]
    if kind == "object":
        others = schema.get("additionalProperties", {})
        fields = {} if others is False else dict.fromkeys(some(random, NAMES, 2), others)
        return {
            name: guess(random, field, root, depth - 1)
            for name, field in (fields | schema.get("properties", {})).items()
            if name in schema.get("required", ()) or random.random() < 0.5
        }
    return random.choice([value for value in SCALARS if Draft202012Validator({"type": kind}).is_valid(value)])


def fitting(random: Random, schema: Any) -> Iterator[Any]:
    guesses = (guess(random, schema, schema) for _ in range(12))
    return filter(Draft202012Validator(schema).is_valid, guesses)


def canonical(value: Any) -> Any:
    """Tells true from 1, which Python does not."""
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items()}
    return [canonical(item) for item in value] if isinstance(value, list) else (type(value), value)


@pytest.mark.parametrize("profile", PROFILES)
@settings(max_examples=120)
@given(SEEDS)
def test_the_way_there_and_back_is_the_identity(profile: str, random: Random) -> None:
    schema = any_document(random, lossless=True)
    result = lowered(schema, profile)
    for value in fitting(random, schema) if result.settled.channel is Channel.ENFORCED else ():
        wire = result.there(value)
        assert Draft202012Validator(result.wire).is_valid(wire), (schema, value)
        restored = result.back(wire)
        assert (canonical(restored.value), restored.faults) == (canonical(value), []), schema


@pytest.mark.parametrize("profile", PROFILES)
@settings(max_examples=120)
@given(SEEDS)
def test_no_verdict_or_guarantee_overstates(profile: str, random: Random) -> None:
    schema = any_document(random, lossless=False)
    result = lowered(schema, profile)
    contract = Contract(dump(schema), result.settled.plan, False)
    for wire in fitting(random, result.wire) if result.settled.channel is Channel.ENFORCED else ():
        checked = check_output(dump(wire), contract, exact=True)
        if checked.verdict == VERDICT_VALID:
            assert Draft202012Validator(schema).is_valid(parse(checked.payload)), (schema, wire)
        else:
            assert not result.whole, (schema, wire)


@pytest.mark.parametrize("profile", [*PROFILES, "gemini-openapi", "azure-openai", "vllm"])
@settings(max_examples=60)
@given(SEEDS, st.booleans(), st.booleans())
def test_the_wire_schema_is_in_the_subset(profile: str, random: Random, tool: bool, keep_shape: bool) -> None:
    settled = lowered(any_document(random, lossless=False), profile, tool, keep_shape=keep_shape).settled
    if settled.channel is Channel.ENFORCED and settled.wire_schema:
        assert subset_faults((Ask(settled.wire_schema, ENFORCEMENT_REQUIRED, tool),), rules(profile)) == [[]]
        assert not (keep_shape and settled.plan)


@settings(max_examples=120)
@given(SEEDS, st.sampled_from(PROFILES))
def test_only_a_limit_or_an_impossible_schema_loses_enforcement(random: Random, profile: str) -> None:
    settled = lowered(any_document(random, lossless=False), profile).settled
    if settled.channel is not Channel.ENFORCED:
        assert settled.diagnostics[0].message.endswith(("no value fits it", "in one request"))


@settings(max_examples=120)
@given(SEEDS, st.sampled_from(PROFILES))
def test_a_plan_takes_any_value_in_either_direction(random: Random, profile: str) -> None:
    result = lowered(any_document(random, lossless=False), profile)
    if result.settled.example_plan:
        plan, other = load_plan(result.settled.example_plan), any_document(random, lossless=False)
        for value in (guess(random, other, other), guess(random, result.wire, result.wire)):
            before = dump(value)
            assert parse(dump([plan.to_wire(value), plan.restore(value).value]))
            assert plan.wire_path(value, random.choice(["", "/a", "/0/value", "/value/1/a"]))[:1] in ("", "/")
            assert dump(value) == before


@given(SEEDS)
def test_every_schema_has_a_prompt_block(random: Random) -> None:
    assert prompt_block(dump(any_document(random, lossless=False))).startswith("Reply with only JSON of this")
