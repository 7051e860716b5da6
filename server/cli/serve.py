"""`dragoman serve`."""

import asyncio
from pathlib import Path

import click

from dragoman.profiles import Profiles
from dragoman.server.app import serve as run
from dragoman.server.logs import configure_logging


@click.command()
@click.option("--listen", default="127.0.0.1:50051")
@click.option("--profiles", type=Path)
def serve(listen: str, profiles: Path | None) -> None:
    configure_logging()
    asyncio.run(run(listen, Profiles(profiles)))
