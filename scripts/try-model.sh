#!/usr/bin/env bash
# Runs the official SDKs through the example gateway and Dragoman against a real model, and prints the share
# of valid replies. Needs uv and go, and llama-server or else micromamba to install it.
# DRAGOMAN_TEST_MODEL may name a GGUF file of your own. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."

export PATH=$PATH:$PWD/.tools/llama/bin
if ! command -v llama-server >/dev/null; then
  micromamba create --yes --quiet --prefix "$PWD/.tools/llama" --override-channels --channel conda-forge \
    'llama.cpp=*=cpu*'
fi
if [[ -z ${DRAGOMAN_TEST_MODEL:-} ]]; then
  export DRAGOMAN_TEST_MODEL=$PWD/.tools/smollm2-135m-instruct.gguf
  [[ -f $DRAGOMAN_TEST_MODEL ]] || scripts/prepare-model.py "$DRAGOMAN_TEST_MODEL"
fi
uv run pytest -m model tests/clients "$@"
