"""Runs the tests that live beside the Go and TypeScript clients, against live servers."""

import re

import pytest

from clients.programs import ROOT, run
from support.servers import need

pytestmark = pytest.mark.clients


def test_the_go_client(setup_env):
    report = run(need("go"), "test", "-count=1", "-v", ".", cwd=ROOT / "clients/go", env=setup_env)
    assert set(re.findall(r"--- (\w+): ", report)) == {"PASS"}


def test_the_typescript_client(typescript, setup_env):
    report = run(need("npm"), "test", cwd=typescript, env=setup_env)
    assert re.search(r"^# pass [1-9]", report, re.MULTILINE)
    assert "# skipped 0" in report
