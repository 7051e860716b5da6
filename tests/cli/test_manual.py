"""Runs the examples of the manual and of `--help`."""

import doctest
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from cli.samples import FILES, PLAIN_REQUEST

from support.servers import DRAGOMAN

MANUAL = Path(__file__).parents[2] / "docs" / "cli.md"
EXAMPLE = re.compile(r"^\$ (.*\n(?:>.*\n)*)((?:(?!\$ |```).*\n)*)", re.MULTILINE)


def test_the_manual_shows_what_its_commands_print(server):
    examples = EXAMPLE.findall(MANUAL.read_text(encoding="utf-8"))
    assert examples
    env = os.environ | {"PATH": f"{Path(DRAGOMAN).parent}{os.pathsep}{os.environ['PATH']}"}
    for command, shown in examples:
        script = re.sub(r"(?m)^> ?", "", command).replace("127.0.0.1:50051", server.address)
        printed = subprocess.run(
            script, shell=True, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ).stdout
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), command + printed


@pytest.mark.parametrize("name", ["", "translate", "validate", "lower", "profiles", "matrix"])
def test_the_examples_in_help_run(run, name):
    Path("my-profiles").mkdir()
    Path("error.json").write_text('{"error": {"message": "Slow down."}}')
    Path("log.jsonl").write_text('{"reply": {"text": "{}"}}')
    Path("requests.jsonl").write_text(json.dumps(PLAIN_REQUEST))
    page = run(f"{name} --help").stdout.replace("\\\n", "")
    examples = re.findall(r"(?m)^ +dragoman (.*?)(?: < (\S+)| > \S+)?$", page)
    assert examples
    for command, stdin in examples:
        result = run(command, FILES.get(stdin))
        # The sample outputs have faults, which is a verdict and no misuse.
        faulty = "outputs.jsonl" in command or "log.jsonl" in command
        assert result.exit_code == int(faulty), command + result.stderr
