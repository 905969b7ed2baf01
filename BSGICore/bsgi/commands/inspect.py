"""`bsgi inspect`."""

import json
from pathlib import Path

import click

from bsgi.commands import common
from bsgi.core.files import plain


@click.command("inspect")
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...", type=click.Path(exists=True, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, with an object for each view or exam.")
@common.jobs
def command(inputs: tuple[Path, ...], as_json: bool, jobs: int | None) -> None:
    """Show what is read from your images, and why any is refused.

    INPUT is a file, a folder with its subfolders, or a cases table. Nothing is written.
    """
    from bsgi.reading.inspection import inspect_inputs, summary_lines

    with common.progress_bar() as progress:
        found = inspect_inputs(inputs, progress, jobs)
    refused = sum(summary["status"] != "ok" for _, summary in found)
    if as_json:
        click.echo(json.dumps(plain([summary for _, summary in found]), indent=2))
    else:
        for entry, summary in found:
            click.echo("\n".join(summary_lines(entry, summary)))
        click.echo(f"{len(found) - refused} read, {refused} refused.")
    raise SystemExit(1 if refused else 0)
