"""The `dragoman` command."""

import click

from dragoman.server.cli.serve import serve


@click.group(commands=[serve])
def main() -> None:
    """Translates LLM requests, responses and streams between provider formats."""
