"""A thin client of the service, blocking and async.

A call that the service refuses raises `dragoman.DragomanError`. Other failures, such as a missed
deadline, stay gRPC's own `grpc.RpcError`.
"""

from dragoman.client._aio import AsyncClient, AsyncExchange
from dragoman.client._blocking import Client, Exchange

__all__ = ["AsyncClient", "AsyncExchange", "Client", "Exchange"]
