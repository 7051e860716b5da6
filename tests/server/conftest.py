import pytest

from dragoman.v1.service_pb2_grpc import TranslationServiceStub
from support.calls import channel_to


@pytest.fixture(scope="module")
def channel(server):
    # The client refuses metadata from exactly 8 kB on, not at random between 8 and 16.
    strict = [("grpc.max_metadata_size", 8192), ("grpc.absolute_max_metadata_size", 8192)]
    with channel_to(server.address, *strict, ("grpc.http2.true_binary", 0)) as opened:
        yield opened


@pytest.fixture(scope="module")
def stub(channel):
    return TranslationServiceStub(channel)
