"""Runs the shell sessions that a page shows, and holds what they print against the page."""

import doctest
import os
import re
import subprocess
from pathlib import Path

from support.servers import DRAGOMAN

ROOT = Path(__file__).parents[2]
_EXAMPLE = re.compile(r"^\$ (.*\n(?:>.*\n)*)((?:(?!\$ |```).*\n)*)", re.MULTILINE)
_END = "\x1e"


def check_session(page, address, folder):
    """All of a page's commands run in one shell, as a reader's would."""
    examples = _EXAMPLE.findall((ROOT / page).read_text(encoding="utf-8"))
    assert examples
    script = "".join(f"{re.sub(r'(?m)^> ?', '', command)}printf {_END}\n" for command, _ in examples)
    printed = subprocess.run(
        ["bash", "-c", script.replace("127.0.0.1:50051", address)],
        cwd=folder,
        env=os.environ | {"PATH": f"{Path(DRAGOMAN).parent}{os.pathsep}{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ).stdout
    for (command, shown), got in zip(examples, printed.split(_END)[:-1], strict=True):
        assert doctest.OutputChecker().check_output(shown, got, doctest.ELLIPSIS), command + got
