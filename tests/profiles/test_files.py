"""An operator's profile files: how they are found, how they layer, and how a mistake is named."""

from pathlib import Path

import pytest

from dragoman import DragomanError, Profiles
from dragoman.v1.common_pb2 import FORMAT_OPENAI_CHAT as CHAT
from dragoman.v1.diagnostics_pb2 import CODE_BAD_PROFILE

SHALLOW = 'extends = "openai"\n[schema]\nmax_depth = 3\n'


def loaded(directory: Path, files: dict[str, str | bytes]) -> Profiles:
    for name, content in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Profiles(directory)


@pytest.mark.parametrize(
    ("file", "content", "name"),
    [
        ("depot.toml", SHALLOW, "depot"),
        ("team/depot.toml", SHALLOW, "team/depot"),
        ("depot-4.1.TOML", SHALLOW, "depot-4.1"),
        ("depot.toml", "\ufeff" + SHALLOW.replace("\n", "\r\n"), "depot"),
    ],
)
def test_a_file_adds_a_profile_that_inherits_the_rest(
    tmp_path: Path, file: str, content: str, name: str
) -> None:
    profiles = loaded(tmp_path, {file: content})
    added, parent = profiles.rules(name, CHAT), profiles.rules("openai", CHAT)
    assert (added.schema.max_depth, parent.schema.max_depth) == (3, 10)
    assert (added.request, added.schema.keywords) == (parent.request, parent.schema.keywords)


def test_hidden_copies_and_other_files_are_passed_over(tmp_path: Path) -> None:
    profiles = loaded(tmp_path, {"..data/a.toml": "[", ".a.toml": "[", "a.toml~": "[", "README.md": "["})
    assert profiles.describe() == Profiles().describe()


def test_an_override_reaches_the_profiles_that_extend_it(tmp_path: Path) -> None:
    profiles = loaded(tmp_path, {"openai.toml": "[schema]\nmax_depth = 3\nformats = ['date']"})
    depths = [
        profiles.rules(name, CHAT).schema.max_depth for name in ("", "openai-fine-tuned", "azure-openai")
    ]
    assert depths == [3, 3, 5]
    schema = profiles.rules("", CHAT).schema
    assert (schema.formats, schema.all_required) == ({"date"}, True)


def test_later_conditions_win(tmp_path: Path) -> None:
    profiles = loaded(
        tmp_path,
        {
            "base.toml": SHALLOW + "[[when]]\nmodel = '^a'\nschema = { max_depth = 4, max_properties = 7 }",
            "heir.toml": "extends = 'base'\n[[when]]\nmodel = '^ab'\nschema.max_depth = 5",
        },
    )
    schemas = [profiles.rules("heir", CHAT, model).schema for model in ("z", "a", "AB")]
    assert [(s.max_depth, s.max_properties) for s in schemas] == [(3, 5000), (4, 7), (5, 7)]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("a.toml", "", "it is empty"),
        ("a.toml.txt", SHALLOW, "must end in .toml"),
        ("a.toml", SHALLOW.encode("utf-16"), "not UTF-8"),
        ("a.toml", "\nextends = \u201copenai\u201d", r"line 2, column 11): 'extends = \u201copenai\u201d'"),
        ("a.toml", "extend = 'openai'", "unknown field `extend`"),
        ("a.toml", "[schema]\nmax_dept = 1", "unknown field `max_dept` - at `$.schema`"),
        ("a.toml", "[schema]\nmax_depth = '1'", "got `str` - at `$.schema.max_depth`"),
        ("a.toml", "[schema]\nkeywords = ['type']", "`keywords` must include anyOf"),
        ("a.toml", "[[when]]\nrequest.tools.max_count = -1", "at `$.when[0].request.tools.max_count`"),
        ("a.toml", "[[when]]\nmodel = '('", "`model` is no regular expression"),
        ("a.toml", "request.ranges.top_p = [1, 0]", "the range of `top_p` must be the least and then"),
        ("a.toml", "request.thinking.budget = [9]", "`budget` must be empty"),
        ("a.toml", "formats = ['openai']", "unknown format 'openai'"),
        ("a.toml", "extends = 'OpenAI'", "it extends 'OpenAI', and the profiles are a, anthropic"),
        ("openai.toml", "extends = 'openai'", "needs no `extends`"),
        ("a.toml", "default_for = [{ model = 'x' }]", "the profile has no `formats`"),
        ("a.toml", "extends = 'openai'\ndefault_for = [{ format = 'gemini' }]", "gemini is not among"),
        ("a.toml", "extends = 'openai'\ndefault_for = [{ api_version = '1' }]", "before the API version"),
    ],
)
def test_a_mistake_is_named_with_its_file(
    tmp_path: Path, file: str, content: str | bytes, cause: str
) -> None:
    with pytest.raises(DragomanError) as raised:
        loaded(tmp_path, {file: content})
    message = raised.value.diagnostics[0].message
    assert raised.value.code == CODE_BAD_PROFILE
    assert message.startswith(f"{tmp_path / file}: ") and cause in message


def test_a_ring_of_parents_is_a_mistake(tmp_path: Path) -> None:
    with pytest.raises(DragomanError, match=r"b\.toml: it extends 'a', which leads back to it"):
        loaded(tmp_path, {"a.toml": "extends = 'b'", "b.toml": "extends = 'a'"})


def test_a_missing_directory_is_a_mistake(tmp_path: Path) -> None:
    with pytest.raises(DragomanError, match="absent: no such directory"):
        Profiles(tmp_path / "absent")
