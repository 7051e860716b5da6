"""CPU time to translate one request in process, from text to text, beside two Python translators.

uv run --with litellm==1.114.2 --with llm-rosetta==0.13.0 python benchmarks/peers.py

litellm is timed on its transformation classes alone, without its routing and logging.
"""

import json
import os
from statistics import median
from time import process_time

import traffic
from harness import table

import dragoman

# Otherwise litellm downloads its tables.
os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}

import litellm
from litellm.llms.anthropic.messages.adapters.transformation import LiteLLMAnthropicMessagesAdapter
from llm_rosetta import ConversionPipeline

ANTHROPIC, CHAT = "anthropic_messages", "openai_chat"
NAMES = {ANTHROPIC: "Anthropic", CHAT: "Chat"}
MODELS = {ANTHROPIC: "claude-sonnet-4-6", CHAT: "gpt-5.1"}
ROUNDS = 15
BYTES_IN_A_ROUND = 500_000

_adapter, _chat, _anthropic = (
    LiteLLMAnthropicMessagesAdapter(),
    litellm.OpenAIGPTConfig(),
    litellm.AnthropicConfig(),
)


def with_dragoman(text, source, target):
    return dragoman.translate(text, source=source, target=target, model=MODELS[target]).payload


def with_litellm(text, source, target):
    model, body = MODELS[target], json.loads(text)
    if source == ANTHROPIC:
        body, _ = _adapter.translate_anthropic_to_openai(
            body | {"model": model}, custom_llm_provider="openai"
        )
    options = {name: value for name, value in body.items() if name not in ("model", "messages")}
    if target == CHAT:
        return json.dumps(_chat.transform_request(model, body["messages"], options, {}, {}))
    options = _anthropic.map_openai_params(options, {}, model, drop_params=True)
    return json.dumps(_anthropic.transform_request(model, body["messages"], options, {}, {}))


def with_rosetta(text, _source, target):
    route = ("anthropic", CHAT, "openai") if target == CHAT else (CHAT, "anthropic", "anthropic")
    pipeline = ConversionPipeline(*route, upstream_model=MODELS[target])
    return json.dumps(pipeline.convert_request(json.loads(text)))


TRANSLATORS = (with_dragoman, with_litellm, with_rosetta)


def requests(source, size, tools, numbers):
    texts = [traffic.request(size, tools=tools, number=number).payload for number in numbers]
    return texts if source == ANTHROPIC else [with_dragoman(text, ANTHROPIC, CHAT) for text in texts]


def microseconds(source, target, size, tools):
    """For each translator. They take turns, so that a slow spell of the machine hits them alike."""
    calls, rounds = BYTES_IN_A_ROUND // size, {translate: [] for translate in TRANSLATORS}
    for first in range(0, ROUNDS * calls, calls):
        texts = requests(source, size, tools, range(first, first + calls))
        for translate, times in rounds.items():
            start = process_time()
            for text in texts:
                sent = translate(text, source, target)
            times.append((process_time() - start) / calls * 1e6)
            assert len(json.loads(sent)["tools"]) == tools
    return [median(times) for times in rounds.values()]


def main():
    rows = [("Request", "Dragoman µs", "litellm µs", "llm-rosetta µs", "Lead over the faster")]
    for size, tools in ((1_000, 1), (100_000, 20)):
        for source, target in ((ANTHROPIC, CHAT), (CHAT, ANTHROPIC)):
            ours, *theirs = times = microseconds(source, target, size, tools)
            name = f"{size // 1000} kB, {NAMES[source]} to {NAMES[target]}"
            rows.append((name, *(f"{time:,.0f}" for time in times), f"{min(theirs) / ours:.1f}"))
    table(*rows)


if __name__ == "__main__":
    main()
