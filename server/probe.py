"""A container's health check: `python -m dragoman.server.probe HOST:PORT` succeeds on SERVING."""

import sys

import grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse

_CHECK = "/grpc.health.v1.Health/Check"
_TIMEOUT_SECONDS = 3


def is_serving(address: str) -> bool:
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        check: grpc.UnaryUnaryMultiCallable[bytes, HealthCheckResponse] = channel.unary_unary(
            _CHECK, response_deserializer=HealthCheckResponse.FromString
        )
        try:
            return bool(check(b"", timeout=_TIMEOUT_SECONDS).status == HealthCheckResponse.SERVING)
        except grpc.RpcError:
            return False


if __name__ == "__main__":
    sys.exit(not is_serving(sys.argv[1]))
