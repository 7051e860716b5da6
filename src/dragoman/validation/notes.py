"""Keeps the diagnostics of one check few."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from dragoman.diagnostics import diagnostic
from dragoman.v1.diagnostics_pb2 import Code, Diagnostic

MAX_ERRORS = 20
# Of each kind of repair, and of stripped fields.
MAX_CHANGES = 100


class Note(NamedTuple):
    """A diagnostic that may never be sent, and so is cheap to make."""

    code: Code.ValueType
    path: str
    message: str
    # The required field that the object at `path` lacks.
    missing: str | None = None


def bounded(notes: Iterable[Note], limit: int) -> list[Diagnostic]:
    """The first `limit` of each code, and one more for each code that had others."""
    counts: Counter[Code.ValueType] = Counter()
    kept = []
    for note in notes:
        counts[note.code] += 1
        if counts[note.code] <= limit:
            kept.append(diagnostic(note.code, note.path, note.message))
    more = f"only the first {limit} of this kind are listed"
    return kept + [diagnostic(code, "", more) for code, count in counts.items() if count > limit]
