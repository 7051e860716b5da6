"""`--server`, with TLS, mutual TLS and a token."""

import socket
import subprocess
from pathlib import Path

import pytest

from support.servers import DRAGOMAN, need, running_server

TOKEN = "open-sesame"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Two self-signed certificates, each its own authority, and a token."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "client"):
        request = (
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} "
            f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
        )
        subprocess.run([need("openssl"), *request.split()], cwd=folder, check=True, capture_output=True)
    (folder / "token").write_text(f"{TOKEN}\n")
    return folder


@pytest.fixture(scope="module")
def guarded(keys):
    flags = {
        "--tls-cert": "server.pem",
        "--tls-key": "server.key",
        "--tls-client-ca": "client.pem",
        "--token-file": "token",
    }
    with running_server(
        "--workers=1",
        "--health-listen=127.0.0.1:0",
        *(f"{flag}={keys / name}" for flag, name in flags.items()),
    ) as running:
        yield f"--server {running.address}"


@pytest.fixture
def mutual(keys):
    return f"--tls-ca {keys}/server.pem --tls-cert {keys}/client.pem --tls-key {keys}/client.key"


def test_mutual_tls_with_a_token_from_a_file_or_the_environment(run, guarded, mutual, monkeypatch):
    Path("token").write_bytes(f"\ufeff{TOKEN}\r\n".encode())
    assert run(f"profiles {guarded} {mutual} --token-file token").stdout == run("profiles").stdout
    monkeypatch.setenv("DRAGOMAN_TOKEN", TOKEN)
    stream = "translate --kind stream --from openai_chat --to gemini response.sse"
    assert run(f"{stream} {guarded} {mutual}").stdout == run(stream).stdout


def test_a_wrong_token_is_no_verdict_and_is_not_shown(run, guarded, mutual, monkeypatch):
    monkeypatch.setenv("DRAGOMAN_TOKEN", "mistaken")
    result = run(f"validate --schema schema.json output.txt {guarded} {mutual}")
    assert (result.exit_code, "token" in result.stderr, "mistaken" in result.stderr) == (3, True, False)


@pytest.mark.parametrize("flags", ["--tls", "--tls-ca {keys}/server.pem"])
def test_a_failed_handshake_gives_one_message(guarded, keys, flags):
    command = f"profiles {guarded} {flags.format(keys=keys)}"
    result = subprocess.run([DRAGOMAN, *command.split()], capture_output=True, text=True)
    cause, advice = result.stderr.splitlines()
    assert (result.returncode, cause.startswith("Error: no answer from"), "TLS" in advice) == (3, True, True)


@pytest.mark.parametrize(
    "command",
    [
        "validate --schema schema.json outputs.jsonl",
        "translate --kind stream --from openai_chat --to gemini response.sse",
    ],
)
def test_an_unreachable_server_is_named(run, command):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        result = run(f"{command} --server {address}")
    assert (result.exit_code, result.stdout) == (3, "")
    assert f"no answer from {address}: UNAVAILABLE" in result.stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--server ''", "HOST:PORT"),
        ("--server http://{address}", "HOST:PORT"),
        ("--tls", "--tls needs --server"),
        ("--server {address} --profiles .", "--profiles does not go with --server"),
        ("--server {address} --tls-ca absent.pem", "cannot read absent.pem"),
        ("--server {address} --tls-ca schema.json", "schema.json holds no PEM certificate"),
        ("--server {address} --tls-cert {keys}/client.pem", "together"),
        ("--server {address} --tls-cert {keys}/client.pem --tls-key {keys}/server.key", "unencrypted key"),
        ("--server {address} --token-file schema.json", "one line of ASCII"),
    ],
)
def test_a_mistake_in_the_connection_is_misuse(run, server, keys, flags, cause):
    result = run(f"profiles {flags.format(address=server.address, keys=keys)}")
    assert (result.exit_code, cause in result.stderr) == (2, True)


def test_an_overloaded_server_is_no_verdict(run):
    stream = "translate --kind stream --from openai_chat --to gemini"
    with running_server("--workers=1", "--max-streams=1") as small:
        command = [DRAGOMAN, *stream.split(), "--json", "--server", small.address]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
            assert first.stdout.readline()
            result = run(f"{stream} response.sse --server {small.address}")
    assert (result.exit_code, "overloaded" in result.stderr) == (3, True)
