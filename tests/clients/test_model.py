"""Official SDKs, the gateway, Dragoman and llama-server, end to end. scripts/try-model.sh runs it."""

import json
import os
from dataclasses import dataclass
from itertools import cycle

import jsonschema
import pytest

from clients.model_tasks import TASKS
from clients.official_sdks import ROUTES
from clients.programs import listening
from support.servers import need

pytestmark = pytest.mark.model

# The last lowers to OpenAI's strict subset, so llama-server enforces a rewritten schema whose replies
# have to be restored. Unlike OpenAI, llama-server then shows the model no schema.
PROFILES = ("prompt-only", "llama-cpp", "openai")
MAX_TOKENS = 120


@dataclass
class Trial:
    profile: str
    feature: str
    streamed: bool
    valid: bool
    headers: object

    @property
    def valid_at_first(self):
        return self.valid and self.headers.get("dragoman-attempts", "1") == "1"


def is_valid(text, schema):
    """Judged on what the SDK returned, and not by the validator that the service uses."""
    try:
        return jsonschema.Draft202012Validator(schema).is_valid(json.loads(text))
    except json.JSONDecodeError:
        return False


@pytest.fixture(scope="module")
def llama_url():
    program, model = need("llama-server"), os.environ.get("DRAGOMAN_TEST_MODEL")
    assert model, "set DRAGOMAN_TEST_MODEL to a GGUF file, or run scripts/try-model.sh"
    place = ["--host", "127.0.0.1", "--port", "0", "--offline"]
    # Greedy, and one request at a time, so that a run can be repeated. More threads stall a busy machine.
    decoding = ["--temp", "0", "--parallel", "1", "--threads", "1", "--ctx-size", "2048"]
    with listening(program, "--model", model, *place, *decoding) as llama:
        yield f"http://{llama.address}"


@pytest.fixture(scope="module")
def trials(start_gateway, llama_url):
    found = []
    for profile in PROFILES:
        with start_gateway(llama_url, "-profile", profile, "-retries", "1") as gateway:
            for feature, (schema, template, inputs) in TASKS.items():
                for text, ask in zip(inputs, cycle(ROUTES)):
                    for streamed in (True, False):
                        prompt = template.format(text)
                        answer = ask(gateway.address, prompt, schema, stream=streamed, cap=MAX_TOKENS)
                        valid = is_valid(answer.text, schema)
                        found.append(Trial(profile, feature, streamed, valid, answer.headers))
    return found


def table(trials):
    def share(passed):
        return f"{sum(passed)}/{len(passed)}"

    yield "| Profile | Schema | Guarantee | Streamed | Whole | Whole, with one retry |"
    yield "|---|---|---|---|---|---|"
    for profile in PROFILES:
        for feature in (*TASKS, "all"):
            row = [each for each in trials if each.profile == profile and feature in (each.feature, "all")]
            whole = [each for each in row if not each.streamed]
            cells = (
                profile,
                feature,
                ", ".join(sorted({each.headers["dragoman-guarantee"] for each in row})),
                share([each.valid for each in row if each.streamed]),
                share([each.valid_at_first for each in whole]),
                share([each.valid for each in whole]),
            )
            yield f"| {' | '.join(cells)} |"


def test_enforcement_gives_more_valid_replies_than_the_prompt_alone(trials, capsys):
    with capsys.disabled():
        print("", *table(trials), sep="\n")
    valid = {name: sum(each.valid_at_first for each in trials if each.profile == name) for name in PROFILES}
    assert valid["llama-cpp"] > valid["prompt-only"]
    assert valid["openai"] > valid["prompt-only"]


def test_the_verdict_agrees_with_an_independent_validator(trials):
    whole = [each for each in trials if not each.streamed]
    assert [each for each in whole if each.valid != (each.headers["dragoman-verdict"] == "valid")] == []


def test_what_the_provider_guarantees_is_valid_unless_cut_short(trials):
    promised = [each for each in trials if each.headers["dragoman-guarantee"] == "provider"]
    verdicts = {each.headers["dragoman-verdict"] for each in promised if not each.streamed}
    assert "valid" in verdicts
    assert verdicts <= {"valid", "truncated"}


def test_a_rewritten_schema_is_restored(trials):
    whole = [each for each in trials if each.profile == "openai" and not each.streamed and each.valid]
    assert any("output_restored" in each.headers.get("dragoman-reply-diagnostics", "") for each in whole)
