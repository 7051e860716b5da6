"""docs/profiles.md names every profile and every key, and its example does what it says."""

import json
import re
from pathlib import Path

import msgspec

import dragoman
from dragoman.profiles import request_rules
from dragoman.profiles.files import ProfileFile
from dragoman.profiles.schema_rules import SchemaRules
from support.providers import CHAT
from support.requests import OPTIONAL, request

PAGE = (Path(__file__).parents[2] / "docs/profiles.md").read_text()


def test_every_profile_and_key_is_named() -> None:
    kinds = (kind for kind in vars(request_rules).values() if isinstance(kind, type))
    tables = [ProfileFile, SchemaRules, *(kind for kind in kinds if issubclass(kind, msgspec.Struct))]
    names = [name for table in tables for name in table.__struct_fields__]
    names += [profile.name for profile in dragoman.Profiles().describe()]
    assert [name for name in names if not re.search(rf"`(\[(request\.)?)?{name}[`.\]]", PAGE)] == []


def test_the_example_does_what_is_said(tmp_path: Path) -> None:
    (tmp_path / "depot.toml").write_text(re.findall(r"(?s)```toml\n(.*?)```", PAGE)[0])
    body = json.dumps(request(CHAT, tool=OPTIONAL, name="FindCrate", temperature=1.5))
    profiles = dragoman.Profiles(tmp_path)
    result = dragoman.translate(body, source=CHAT, target=CHAT, model="depot-1", profiles=profiles)
    sent = json.loads(result.payload)
    function = sent["tools"][0]["function"]
    assert (result.profile, sent["temperature"], function["parameters"]) == ("depot", 1, OPTIONAL)
    assert function["strict"] and function["name"].islower()
