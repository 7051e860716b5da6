"""How long the server takes to answer for schemas that are built to be costly, with its default limits.

uv run python benchmarks/costly_schemas.py
"""

import json
from time import perf_counter

import grpc
from harness import dragoman, table

from dragoman.v1 import diagnostics_pb2 as pb
from dragoman.v1 import service_pb2 as api
from support.calls import output, refusal_in, request
from support.costly import COSTLY


def timed(method, message, summary):
    start = perf_counter()
    try:
        answer = summary(method(message))
    except grpc.RpcError as error:
        answer = pb.Code.Name(refusal_in(error).failure.code)
    return f"{perf_counter() - start:.2f}", f"`{answer}`"


def main():
    rows = [("Schema", "Translate s", "Answer", "Validate s", "Answer")]
    for name, make in COSTLY.items():
        schema, text = make()
        with dragoman() as server:
            lowered = timed(
                server.stub.Translate,
                request(schema=json.loads(schema)),
                lambda answer: pb.Guarantee.Name(answer.schemas[0].guarantee),
            )
        # A new server, which has not compiled the schema yet.
        with dragoman() as server:
            checked = timed(
                server.stub.Validate, output(text, schema), lambda answer: api.Verdict.Name(answer.verdict)
            )
        rows.append((name.replace("_", " ").capitalize(), *lowered, *checked))
    table(*rows)


if __name__ == "__main__":
    main()
