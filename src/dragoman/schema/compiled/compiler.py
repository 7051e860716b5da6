"""From a schema's text to its validator, through a cache."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import jsonschema_rs as rs

from dragoman.diagnostics import DragomanError, failure
from dragoman.jsontext import Json, JsonError, parse
from dragoman.schema.compiled import engine, limits
from dragoman.schema.compiled.causes import bad_schema
from dragoman.schema.compiled.parts import Parts
from dragoman.v1.diagnostics_pb2 import CODE_BAD_SCHEMA, CODE_LIMIT_EXCEEDED


@dataclass(frozen=True, eq=False)
class CompiledSchema:
    # Shared between calls: never change it.
    document: Json
    validator: rs.Validator
    assert_formats: bool = True

    @cached_property
    def parts(self) -> Parts:
        return Parts(self.document, self.assert_formats)


class SchemaCache:
    """Keeps the most recently used schemas. Refusals are kept too, since a batch repeats them."""

    def __init__(self, max_entries: int, max_characters: int) -> None:
        self._max_entries, self._max_characters = max_entries, max_characters
        self._entries: OrderedDict[tuple[str, bool], CompiledSchema | DragomanError] = OrderedDict()
        self._characters = 0
        self._lock = Lock()

    def compile(self, text: str, assert_formats: bool = True) -> CompiledSchema:
        """Raises CODE_BAD_SCHEMA or CODE_LIMIT_EXCEEDED, with a pointer into the schema."""
        key = (text, assert_formats)
        try:
            entry = self._entries[key]
            self._entries.move_to_end(key)
        except KeyError:
            try:
                entry = _compile(text, assert_formats)
            except DragomanError as error:
                entry = DragomanError(error.code, error.diagnostics)
            self._keep(key, entry)
        if isinstance(entry, DragomanError):
            # A new one each time: callers add to the error that they catch.
            raise DragomanError(entry.code, entry.diagnostics)
        return entry

    def _keep(self, key: tuple[str, bool], entry: CompiledSchema | DragomanError) -> None:
        with self._lock:
            if key in self._entries or len(key[0]) > self._max_characters:
                return
            self._entries[key] = entry
            self._characters += len(key[0])
            while len(self._entries) > self._max_entries or self._characters > self._max_characters:
                (text, _), _ = self._entries.popitem(last=False)
                self._characters -= len(text)


compile_schema = SchemaCache(max_entries=512, max_characters=limits.MAX_SCHEMA_CHARACTERS).compile


def _compile(text: str, assert_formats: bool) -> CompiledSchema:
    if len(text) > limits.in_force.schema_characters:
        cause = f"the schema is longer than {limits.in_force.schema_characters} characters"
        raise failure(CODE_LIMIT_EXCEEDED, "", cause)
    try:
        document = parse(text)
    except JsonError as error:
        raise failure(CODE_BAD_SCHEMA, "", f"the schema is not JSON: {error}") from None
    if not isinstance(document, dict | bool):
        raise failure(CODE_BAD_SCHEMA, "", "a schema is an object or a boolean")
    limits.check_nesting(text)
    limits.check_references(document)
    mixed_drafts = text.count('"$schema"') > (isinstance(document, dict) and "$schema" in document)
    oldest = rs.Draft4 if mixed_drafts else engine.draft_of(document)
    try:
        validator = engine.build(document, assert_formats=assert_formats, oldest_draft=oldest)
    except rs.ValidationError as error:
        raise bad_schema(document, error) from None
    return CompiledSchema(document, validator, assert_formats)
