"""The manual's pages and their examples."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def command_lines(code):
    """The arguments of each `bsgi` command in a block, with whether the block allows it to fail."""
    for line in code.replace("\\\n", " ").splitlines():
        match = re.match(r"\s*(?:\$ )?(?:bsgi|python3? bootstrap\.py(?! test| docs)) +([^|]+)(\|\|)?", line)
        if match:
            yield shlex.split(match[1], comments=True), bool(match[2])


def run_commands(code, bsgi_command):
    for arguments, may_leave_some in command_lines(code):
        result = bsgi_command(*arguments)
        assert result.exit_code in ((0, 1) if may_leave_some else (0,)), f"bsgi {' '.join(arguments)}\n{result.output}"
