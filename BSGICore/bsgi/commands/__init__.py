"""The `bsgi` command. Each subcommand is a module here that imports the logic only once it runs."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Any

import click

from bsgi.core.version import VERSION
from bsgi.errors import BSGIError


class CannotStart(click.ClickException):
    exit_code = 2


class Subcommands(click.Group):
    """A group whose members are the `command` objects of modules in this package."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"bsgi.commands.{cmd_name}").command if cmd_name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (BSGIError, OSError) as error:
            raise CannotStart(str(error)) from error


_COMMANDS = ("demo", "inspect", "analyze", "simulate", "features", "train", "predict", "validate", "evaluate")


@click.group(cls=Subcommands, context_settings={"max_content_width": 120})
@click.version_option(VERSION, prog_name="bsgi")
def main() -> None:
    """Score, outline and measure breast gamma, MRI and ultrasound images. For research use.

    Start with: bsgi demo --out demo-results

    The exit status is 0 if all was done, 1 if some inputs were not, and 2 if the run could not start or had to stop.
    """
    atexit.register(gc.freeze)  # or Python spends a tenth of a study's time on collecting what the exit frees anyway
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected output on Windows has a code page that lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
