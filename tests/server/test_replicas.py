"""The shipped nginx configuration, with real nginx in front of two replicas."""

import json
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from dragoman.v1 import service_pb2 as api
from dragoman.v1.service_pb2_grpc import TranslationServiceStub
from support.calls import PERSON, OpenStream, channel_to, chat_event, refusal, reply, request, streamed_text
from support.servers import eventually, need, running_server


@contextmanager
def _nginx(shipped, folder, replicas):
    """Only addresses and paths differ from the shipped file."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    text = shipped.read_text().replace("/tmp/", f"{folder}/").replace("listen 50051 ", f"listen {address} ")
    (upstream,) = (line for line in text.splitlines(keepends=True) if "dragoman:50051" in line)
    servers = "".join(upstream.replace("dragoman:50051", replica.address) for replica in replicas)
    assert address in text
    (folder / "nginx.conf").write_text(text.replace(upstream, servers))
    command = [need("nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf", "-g", "daemon off;"]
    with subprocess.Popen(command) as process:
        try:
            yield address
        finally:
            process.terminate()


@pytest.fixture
def cluster(pytestconfig, tmp_path):
    need("nginx")
    with (
        running_server("--workers=1") as one,
        running_server("--workers=1") as other,
        _nginx(pytestconfig.rootpath / "deploy" / "nginx.conf", tmp_path, (one, other)) as address,
        channel_to(address) as channel,
    ):
        grpc.channel_ready_future(channel).result(timeout=120)
        yield TranslationServiceStub(channel), (one, other)


def test_a_request_translated_on_one_replica_is_restored_on_the_other(cluster):
    stub, replicas = cluster
    context = stub.Translate(request(schema=PERSON)).context
    answer = stub.Translate(reply(context, content='{"name":"Ada","note":null}'))
    assert json.loads(answer.payload)["content"][0]["text"] == '{"name":"Ada"}'
    assert answer.checks[0].result.verdict == api.VERDICT_VALID
    seen = [eventually(lambda each=each: each.events("call")) for each in replicas]
    assert sorted(line["source"] for (line,) in seen) == ["anthropic_messages", "openai_chat"]


def test_streams_large_messages_and_large_failures_pass_through(cluster):
    stub, _ = cluster
    stream = OpenStream(stub)
    assert streamed_text([stream.send(chat_event(", world"))]) == ", world"
    assert not stream.finish()[-1].failed
    assert len(stub.Translate(request("x" * 5_000_000)).payload) > 5_000_000
    lossy = request(**{f"unheard_of_{n}": n for n in range(3000)})
    lossy.policy.reject_loss = True
    assert refusal(stub.Translate, lossy).failure.ByteSize() > 4096


def test_killing_a_replica_under_load_loses_no_call_of_a_client_that_retries(cluster):
    stub, (victim, survivor) = cluster
    stop = threading.Event()

    def translated(text):
        for _ in range(5):
            call = stub.Translate.future(request(text, PERSON))
            # nginx resets a call whose replica dies between its headers and its trailers.
            if call.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.INTERNAL):
                break
        return json.loads(call.result().payload)["messages"][-1]["content"]

    def keep_calling(lane):
        calls = 0
        while not stop.is_set():
            calls += 1
            assert translated(f"{lane}-{calls}") == f"{lane}-{calls}"
        return calls

    with ThreadPoolExecutor(8) as threads:
        lanes = [threads.submit(keep_calling, lane) for lane in range(8)]
        try:
            eventually(lambda: len(victim.log) > 50)
            victim.process.kill()
            enough = len(survivor.log) + 300
            eventually(lambda: len(survivor.log) > enough or any(lane.done() for lane in lanes))
        finally:
            stop.set()
        assert sum(lane.result() for lane in lanes) >= 300
