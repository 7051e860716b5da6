#!/usr/bin/env -S uv run --script
# /// script
# requires-python = ">=3.11"
# dependencies = ["gguf", "huggingface_hub", "numpy", "safetensors"]
# ///
"""Downloads SmolLM2-135M-Instruct and writes it as an 8-bit GGUF file for llama-server.

Usage: scripts/prepare-model.py OUT.gguf

llama.cpp's own converter would need PyTorch and Transformers for what is, for this one architecture,
a renaming of tensors.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors
from gguf import GGMLQuantizationType as Encoding
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def describe(model: gguf.GGUFWriter, config: dict) -> None:
    for key, add in {
        "num_hidden_layers": model.add_block_count,
        "hidden_size": model.add_embedding_length,
        "intermediate_size": model.add_feed_forward_length,
        "max_position_embeddings": model.add_context_length,
        "num_attention_heads": model.add_head_count,
        "num_key_value_heads": model.add_head_count_kv,
        "rope_theta": model.add_rope_freq_base,
        "rms_norm_eps": model.add_layer_norm_rms_eps,
    }.items():
        add(config[key])


def add_tokenizer(model: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    by_id = {number: text for text, number in tokenizer["model"]["vocab"].items()}
    types = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = gguf.TokenType.CONTROL
    model.add_tokenizer_model("gpt2")
    model.add_tokenizer_pre("smollm")
    model.add_token_list([by_id[number] for number in range(len(by_id))])
    model.add_token_types(types)
    # The merges, the special tokens and the chat template.
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(model, quiet=True)


def rotary_order(rows: int, head_size: int) -> np.ndarray:
    """Transformers rotates row i of a head with row i + head_size / 2, and llama.cpp with its neighbour."""
    head, place = np.divmod(np.arange(rows), head_size)
    return head * head_size + place // 2 + place % 2 * (head_size // 2)


def add_weights(model: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    stored = dict(safetensors.deserialize((folder / "model.safetensors").read_bytes()))
    for key in sorted(stored):
        role, name = names.get_type_and_name(key, try_suffixes=[".weight"])
        raw = np.frombuffer(stored[key]["data"], np.uint8)
        values = gguf.dequantize(raw, Encoding[stored[key]["dtype"]]).reshape(stored[key]["shape"])
        if role in (gguf.MODEL_TENSOR.ATTN_Q, gguf.MODEL_TENSOR.ATTN_K):
            values = values[rotary_order(len(values), head_size)]
        encoding = Encoding.Q8_0 if values.ndim > 1 else Encoding.F32
        model.add_tensor(name, gguf.quantize(values, encoding), raw_dtype=encoding)


def prepare(out: Path) -> None:
    paths = [Path(hf_hub_download(REPOSITORY, name)) for name in FILES]
    folder, config = paths[0].parent, json.loads(paths[0].read_bytes())
    out.parent.mkdir(parents=True, exist_ok=True)
    # An interrupted run must not leave something that looks like a model.
    partial = out.with_suffix(".partial")
    model = gguf.GGUFWriter(partial, "llama")
    describe(model, config)
    add_tokenizer(model, folder)
    add_weights(model, folder, config)
    model.write_header_to_file()
    model.write_kv_data_to_file()
    model.write_tensors_to_file()
    model.close()
    partial.replace(out)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    prepare(Path(sys.argv[1]))
