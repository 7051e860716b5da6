"""A caller's schema, parsed, checked and compiled once."""

from dragoman.schema.compiled.compiler import CompiledSchema, compile_schema

__all__ = ["CompiledSchema", "compile_schema"]
