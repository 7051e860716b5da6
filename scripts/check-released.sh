#!/usr/bin/env bash
# Fails if proto/ breaks a program that was written against the last release.
# With --record, the current proto/ becomes that release.
set -euo pipefail
cd "$(dirname "$0")/.."
released=proto/released.binpb
if [ "${1:-}" = --record ]; then
    buf build --exclude-source-info --output "$released"
else
    buf breaking --against "$released"
fi
