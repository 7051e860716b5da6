#!/usr/bin/env bash
# Lints the Go and TypeScript clients and the example gateway, and fails if their generated code is stale.
# Needs buf, go and npm.
set -euo pipefail
cd "$(dirname "$0")/.."

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT
scripts/generate-clients.sh "$fresh"
for generated in clients/go/gen clients/typescript/src/gen; do
  if ! diff -rq "$generated" "$fresh/$generated"; then
    echo "$generated is stale: run scripts/generate-clients.sh" >&2
    exit 1
  fi
done

for module in clients/go examples/gateway; do
  unformatted=$(gofmt -l "$module")
  if [[ -n $unformatted ]]; then
    echo "run gofmt -w on: $unformatted" >&2
    exit 1
  fi
  (cd "$module" && go mod tidy -diff && go vet ./...)
done

(cd clients/typescript && npm run --silent check)
echo "The clients and the gateway are clean."
