"""A caller's schema, parsed, checked and compiled once."""

from dataclasses import dataclass
from functools import lru_cache

import jsonschema_rs

from dragoman.diagnostics import child, failure
from dragoman.jsontext import Json, JsonError, parse
from dragoman.v1.diagnostics_pb2 import CODE_BAD_SCHEMA


@dataclass(frozen=True, slots=True)
class CompiledSchema:
    # Shared between calls: never change it.
    document: Json
    validator: jsonschema_rs.Validator


@lru_cache(maxsize=512)
def compile_schema(text: str, assert_formats: bool = True) -> CompiledSchema:
    """Raises CODE_BAD_SCHEMA, with a pointer into the schema, if it is none."""
    try:
        document = parse(text)
    except JsonError as error:
        raise failure(CODE_BAD_SCHEMA, "", f"the schema is not JSON: {error}") from None
    if not isinstance(document, dict | bool):
        raise failure(CODE_BAD_SCHEMA, "", "a schema is an object or a boolean")
    try:
        validator = jsonschema_rs.validator_for(document, offline=True, validate_formats=assert_formats)
    except jsonschema_rs.ValidationError as error:
        path = "".join(child("", step) for step in error.instance_path)
        raise failure(CODE_BAD_SCHEMA, path, "this is no valid JSON Schema") from None
    return CompiledSchema(document, validator)
