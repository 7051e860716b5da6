"""The names by which people and profile files refer to formats."""

from dragoman.diagnostics import failure
from dragoman.v1.common_pb2 import Format
from dragoman.v1.diagnostics_pb2 import CODE_BAD_CALL

FORMATS = {name.removeprefix("FORMAT_").lower(): number for name, number in Format.items() if number}
FORMAT_NAMES = {number: name for name, number in FORMATS.items()}


def format_named(name: str) -> Format.ValueType:
    if name not in FORMATS:
        raise failure(CODE_BAD_CALL, "", f"unknown format {name!r}; the formats are {', '.join(FORMATS)}")
    return FORMATS[name]
