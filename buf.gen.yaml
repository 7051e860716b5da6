# Run by scripts/generate-clients.sh, which installs these plugins at pinned versions.
version: v2
clean: true
plugins:
  - local: protoc-gen-go
    out: clients/go/gen
    opt: paths=source_relative
  - local: protoc-gen-go-grpc
    out: clients/go/gen
    opt: paths=source_relative
  - local: protoc-gen-es
    out: clients/typescript/src/gen
    opt: [target=ts, import_extension=js]
