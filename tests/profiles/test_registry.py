"""Which profile a call gets, and how the profiles are listed."""

from pathlib import Path

import pytest

from dragoman import DragomanError, Profiles
from dragoman.profiles import built_in
from dragoman.v1 import common_pb2 as pb

CHAT, ANTHROPIC = pb.FORMAT_OPENAI_CHAT, pb.FORMAT_ANTHROPIC_MESSAGES


@pytest.mark.parametrize(
    ("wire", "model", "profile"),
    [
        (CHAT, "", "openai"),
        (pb.FORMAT_OPENAI_RESPONSES, "ft:gpt-4.1:depot", "openai-fine-tuned"),
        (ANTHROPIC, "ft:unheard-of", "anthropic"),
        (pb.FORMAT_GEMINI, "", "gemini"),
        (pb.FORMAT_BEDROCK_CONVERSE, "", "bedrock"),
    ],
)
def test_the_format_and_the_model_choose_the_profile(
    wire: pb.Format.ValueType, model: str, profile: str
) -> None:
    assert built_in().rules("", wire, model).profile == profile


@pytest.mark.parametrize(("name", "parent"), [("a", "extends = 'openai'\n"), ("azure-openai", "")])
def test_an_operators_default_beats_a_built_in_one_of_its_kind(
    tmp_path: Path, name: str, parent: str
) -> None:
    (tmp_path / f"{name}.toml").write_text(parent + "default_for = [{ format = 'openai_chat' }]")
    (tmp_path / "openai.toml").write_text("description = 'Claims nothing new.'")
    profiles = Profiles(tmp_path)
    assert [profiles.rules("", CHAT, model).profile for model in ("x", "ft:x")] == [name, "openai-fine-tuned"]
    assert profiles.rules("", pb.FORMAT_OPENAI_RESPONSES).profile == "openai"


def test_a_mode_takes_its_request_rules_from_the_format() -> None:
    rules = built_in().rules("json-mode", ANTHROPIC)
    assert rules.request == built_in().rules("", ANTHROPIC).request
    assert not rules.schema.json_mode and built_in().rules("json-mode", CHAT).schema.json_mode


@pytest.mark.parametrize(
    ("name", "wire", "cause"),
    [
        ("nowhere", CHAT, "unknown profile 'nowhere'; the profiles are anthropic"),
        ("gemini", CHAT, "is for gemini, not openai_chat"),
        ("", pb.FORMAT_UNSPECIFIED, "name a profile"),
    ],
)
def test_a_profile_that_cannot_serve_is_refused(name: str, wire: pb.Format.ValueType, cause: str) -> None:
    with pytest.raises(DragomanError, match=cause):
        built_in().rules(name, wire)


def test_an_added_profile_is_listed_without_its_parents_description(tmp_path: Path) -> None:
    (tmp_path / "depot.toml").write_text("extends = 'anthropic'\nsource = 'Our manual'\ndate = 2026-01-02")
    listed = {profile.name: profile for profile in Profiles(tmp_path).describe()}
    assert list(listed) == sorted(listed)
    depot = listed["depot"]
    assert (depot.description, depot.source, depot.date) == ("", "Our manual", "2026-01-02")
    assert depot.formats == [ANTHROPIC]


def test_every_built_in_provider_has_a_source_and_a_date() -> None:
    for profile in built_in().describe():
        assert profile.description and bool(profile.formats) == bool(profile.source and profile.date)
