"""Follows docs/clients.md in scratch projects outside the checkout."""

import re
import sys

import pytest

from clients.programs import ROOT, run
from clients.upstream import Page
from support import providers
from support.providers import CHAT, Reply
from support.servers import need

pytestmark = pytest.mark.clients

ENV = {"DRAGOMAN": str(ROOT)}


@pytest.fixture
def blocks(server, upstream):
    """Finds the code blocks under a heading, with the addresses of this test's servers in them."""
    page = (ROOT / "docs/clients.md").read_text()
    page = page.replace("127.0.0.1:50051", server.address).replace("http://127.0.0.1:8080", upstream.url)
    upstream.pages.append(Page(providers.stream(CHAT, Reply("Hello", step=5))))

    def under(heading):
        section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
        return re.findall(r"^```\w+\n(.*?)^```", section, re.DOTALL | re.MULTILINE)

    return under


def assert_anthropic_stream(printed):
    events = re.findall(r"^event: (\w+)", printed, re.MULTILINE)
    assert (events[0], events[-1]) == ("message_start", "message_stop")
    assert '"text":"Hello"' in printed


def test_python(blocks, tmp_path):
    streamed, batch = (run(sys.executable, "-c", code, cwd=tmp_path) for code in blocks("Python"))
    assert_anthropic_stream(streamed)
    assert batch.splitlines() == ["VERDICT_VALID [1, 2]", 'VERDICT_INVALID ["one"]']


def test_go(blocks, tmp_path):
    install, code = blocks("Go")
    (tmp_path / "main.go").write_text(code)
    run(need("go"), "mod", "init", "scratch", cwd=tmp_path)
    run("sh", "-ec", install, cwd=tmp_path, env=ENV)
    assert_anthropic_stream(run("go", "run", ".", cwd=tmp_path))


def test_typescript(blocks, typescript, tmp_path):
    install, code = blocks("TypeScript")
    (tmp_path / "main.ts").write_text(code)
    (tmp_path / "package.json").write_text('{"type": "module"}')
    run("sh", "-ec", install, cwd=tmp_path, env=ENV)
    tools = typescript / "node_modules"
    types = ["--typeRoots", tools / "@types", "--types", "node", "--lib", "es2023", "--skipLibCheck"]
    run(tools / ".bin/tsc", "--strict", "--module", "nodenext", *types, "main.ts", cwd=tmp_path)
    assert_anthropic_stream(run("node", "main.js", cwd=tmp_path))
