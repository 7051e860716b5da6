"""Puts a value of the caller's shape in the wire shape."""

from dragoman.jsontext import Json, JsonObject, dump
from dragoman.schema.compiled import compile_schema
from dragoman.schema.forms import (
    KEY,
    SAME,
    VALUE,
    Aliases,
    Box,
    Case,
    Field,
    Items,
    Maybe,
    Packed,
    Pairs,
    Positions,
    Record,
    Steps,
    Union,
)
from dragoman.schema.patterns import matches
from dragoman.schema.values import identity, type_of


class WayThere:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._keys_lost = 0
        # Trying each member of nested unions would otherwise be exponential.
        self._chosen: dict[tuple[int, int], tuple[Json, int]] = {}

    def convert(self, number: int, value: Json) -> Json:
        if number == SAME:
            return value
        match self._steps.forms[number]:
            case Record() as form if isinstance(value, dict):
                return self._record(form, value)
            case Pairs() as form if isinstance(value, dict):
                kept = [key for key in value if form.only is None or matches(form.only, key)]
                self._keys_lost += len(value) - len(kept)
                return [{KEY: key, VALUE: self.convert(form.form, value[key])} for key in kept]
            case Items(positions, rest) if isinstance(value, list):
                return [
                    self.convert(positions[n] if n < len(positions) else rest, item)
                    for n, item in enumerate(value)
                ]
            case Positions() as form if isinstance(value, list):
                return self._positions(form, value)
            case Box(name, inner):
                return {name: self.convert(inner, value)}
            case Maybe(inner):
                return [] if value is None else [self.convert(inner, value)]
            case Packed():
                return dump(value)
            case Aliases(meanings):
                wanted = identity(value)
                return next((alias for alias, meant in meanings.items() if identity(meant) == wanted), value)
            case Union(cases):
                return self._union(number, cases, value)
        return value

    def _record(self, form: Record, value: JsonObject) -> JsonObject:
        wire = self._fields(form.fields, value)
        lists: dict[str, list[Json]] = {space.name: [] for space in form.spaces if space.name is not None}
        for key, item in value.items():
            if key in form.fields:
                continue
            space = next((s for s in form.spaces if s.pattern is None or matches(s.pattern, key)), None)
            if space is None and form.narrowed:
                self._keys_lost += 1
            elif space is None:
                wire[key] = item
            elif space.name is None:
                wire[key] = self.convert(space.form, item)
            else:
                lists[space.name].append({KEY: key, VALUE: self.convert(space.form, item)})
        wire |= lists
        return value if wire == value and all(wire[key] is value[key] for key in wire) else wire

    def _fields(self, fields: dict[str, Field], value: JsonObject) -> JsonObject:
        wire = {}
        for name, field in fields.items():
            if name in value:
                item = self.convert(field.form, value[name])
                wire[name] = [item] if field.absence == "list" else item
            elif field.absence != "omitted":
                wire[name] = {"null": None, "list": [], "marker": {field.marker: True}}[field.absence]
        return wire

    def _positions(self, form: Positions, value: list[Json]) -> Json:
        rest = value[len(form.fields) :]
        if rest and form.rest_name is None:
            return value
        wire = self._fields(form.fields, dict(zip(form.fields, value, strict=False)))
        if form.rest_name is not None:
            wire[form.rest_name] = [self.convert(form.rest, item) for item in rest]
        return wire

    def _union(self, number: int, cases: list[Case], value: Json) -> Json:
        kind = type_of(value)
        cases = [case for case in cases if kind in case.types]
        if len(cases) > 1 and isinstance(value, dict):
            cases = [case for case in cases if _has_tags(case, value)] or cases
        if not cases:
            return value
        key, lost_before = (number, id(value)), self._keys_lost
        if key not in self._chosen:
            self._chosen[key] = self._best(cases, value)
        wire, lost = self._chosen[key]
        self._keys_lost = lost_before + lost
        return wire

    def _best(self, cases: list[Case], value: Json) -> tuple[Json, int]:
        """The spelling that the wire schema takes and that loses the fewest keys."""
        tried = []
        for case in cases:
            self._keys_lost = 0
            wire = self.convert(case.form, value)
            misfit = len(cases) > 1 and not self._passes(case.guard, wire)
            if not misfit and not self._keys_lost:
                return wire, 0
            tried.append((misfit, self._keys_lost, wire))
        _, lost, wire = min(tried, key=lambda trial: trial[:2])
        return wire, lost

    def _passes(self, guard: str, wire: Json) -> bool:
        return not guard or compile_schema(self._steps.guards).validator.is_valid({guard: wire})


def _has_tags(case: Case, value: JsonObject) -> bool:
    return all(name in value and value[name] in listed for name, listed in case.tags.items())
