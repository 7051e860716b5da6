#!/usr/bin/env bash
# Writes the Go and TypeScript code for proto/ to clients/ under the given folder, the checkout by default.
# Needs buf, go and npm.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${1:-$root}"
out=$(cd "${1:-$root}" && pwd)
cd "$root"

export GOBIN=$root/.tools/bin
go install google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
# package.json pins protoc-gen-es. Without --ignore-scripts, npm would build from the code that is yet to be written.
(cd clients/typescript && npm install --ignore-scripts --loglevel=error >/dev/null)

PATH=$GOBIN:$root/clients/typescript/node_modules/.bin:$PATH buf generate --output "$out"
