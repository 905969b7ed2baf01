"""`bsgi demo`."""

from pathlib import Path

import click

from bsgi.commands import analyze, common


@click.command("demo")
@common.out_folder
@analyze.model
@common.device
def command(out: Path, model: str | None, device: str) -> None:
    """Simulate a gamma study and analyse it. Then open report.html."""
    from bsgi.analysis import Settings
    from bsgi.analysis.demo import demo

    with common.progress_bar() as progress:
        summary = demo(out, Settings(model or "default", device=device), progress)
    analyze.finish(summary)
