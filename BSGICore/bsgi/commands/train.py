"""`bsgi train`."""

import click

from bsgi.commands import Subcommands


@click.group("train", cls=Subcommands, modules={kind: f"train_{kind}" for kind in ("detector", "classifier", "mri")})
def command() -> None:
    """Train and validate a model on your own labelled cases."""
